#include "runtime/sampling/sampler.h"

#include <algorithm>
#include <limits>

#include "format/checksum.h"
#include "format/text_tables.h"
#include "kernels/numerics.h"

namespace thimble::sampling {
namespace {

constexpr float kLargestFloat = std::numeric_limits<float>::max();

// Between these, scaling can neither overflow nor round every weight to one.
constexpr float kLeastTemperature = 1e-20F;
constexpr float kMaxTemperature = 1000;

// NaN fails too.
constexpr Status require_up_to(float limit, float value, const char* reason) {
  return value >= 0 && value <= limit ? Status{} : Status{Code::invalid_argument, reason};
}

}  // namespace

Status Sampler::start(const thimble_sampling& settings, uint32_t vocabulary) {
  THIMBLE_TRY(require_up_to(kMaxTemperature, settings.temperature,
                            "the temperature must be from 0 to 1000"));
  THIMBLE_TRY(require_up_to(1, settings.top_p, "top-p must be from 0 to 1"));
  THIMBLE_TRY(require_up_to(1, settings.min_p, "min-p must be from 0 to 1"));
  THIMBLE_TRY(require_up_to(kLargestFloat, settings.repetition_penalty,
                            "the repetition penalty must be finite and not negative"));
  if (settings.repetition_tokens > RecentTokens::kCapacity) {
    return {Code::limit, "the repetition penalty covers too many tokens",
            settings.repetition_tokens, RecentTokens::kCapacity};
  }
  THIMBLE_TRY(check_build_adjusts(settings));
  adjustments_ = nullptr;
  if (!kLlamaOnly && Adjustments::are_asked_for(settings)) {
    const Result<Adjustments*> adjustments = Adjustments::create(settings, vocabulary);
    THIMBLE_TRY(adjustments.status());
    adjustments_ = *adjustments;
  }
  // Zero means off. A denormal is raised, since it would read as zero in the kernels' float mode.
  const auto or_one = [](float value) {
    return value == 0 ? 1.0F : std::max(value, std::numeric_limits<float>::min());
  };
  settings_ = {.temperature = settings.temperature,
               .top_k = settings.top_k,
               .top_p = or_one(settings.top_p),
               .min_p = settings.min_p,
               .repetition_penalty = or_one(settings.repetition_penalty),
               .repetition_tokens = settings.repetition_tokens};
  random_state_ = settings.seed;
  if (settings.repetition_tokens == 0) settings_.repetition_tokens = kDefaultRepetitionTokens;
  return {};
}

void Sampler::penalize(std::span<float> logits, const RecentTokens& recent, bool penalizes) const {
  if (penalizes && settings_.repetition_penalty != 1)
    apply_repetition_penalty(logits, recent, settings_.repetition_tokens,
                             settings_.repetition_penalty);
  if (!adjusts()) return;
  if (penalizes) adjustments_->penalize(logits);
  adjustments_->add_bias(logits);
}

uint32_t Sampler::pick(std::span<float> logits, const RecentTokens& recent,
                       const kernels::KernelSet& kernels, TokenFilter* filter, bool penalizes) {
  if (adjusts()) adjustments_->observe(logits, kernels);
  penalize(logits, recent, penalizes);
  const size_t tokens = filter != nullptr ? filter->mask(logits) : logits.size();
  if (tokens == 0) return kNoToken;
  Candidates candidates(logits, kernels, *buffers_);
  if (settings_.temperature < kLeastTemperature) return candidates.argmax();

  const bool limited = settings_.top_k != 0 && settings_.top_k < tokens;
  candidates.weigh(limited ? candidates.kth_largest(settings_.top_k) : kMaskedLogit,
                   kernels::kLog2E / settings_.temperature);
  const float nucleus_weight = settings_.top_p * candidates.total_weight();

  // Drawing until a token passes top-p and min-p is the same as drawing among those that do, and
  // needs no sorting. A token that fails takes all less likely ones with it, so rounds are few.
  // The top token weighs exactly one, and always passes.
  for (;;) {
    const float coarse = next_fraction();
    const uint32_t token = candidates.draw(coarse, next_fraction());
    const bool passes =
        candidates.weight(token) >= settings_.min_p &&
        (settings_.top_p == 1 || candidates.weight_ahead_of(token) < nucleus_weight);
    if (passes) return token;
    candidates.drop_from(token);
  }
}

// SplitMix64, cut to the 24 bits that a float in [0, 1) holds exactly.
float Sampler::next_fraction() {
  const uint64_t bits = hash_more(random_state_, 0);
  random_state_ += kSplitMixStep;
  return static_cast<float>(static_cast<uint32_t>(bits >> 40U)) * 0x1p-24F;
}

}  // namespace thimble::sampling
