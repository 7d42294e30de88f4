#include "runtime/sampling/adjustments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <new>

#include "kernels/numerics.h"
#include "runtime/compute/top_k.h"
#include "runtime/sampling/penalties.h"

namespace thimble::sampling {
namespace {

constexpr size_t kScratchAlignment = 8;
constexpr uint64_t kHeaderBytes = 96;  // So that the scratch has one size on every target.
constexpr float kMostPenalty = 100;

static_assert(sizeof(Adjustments) <= kHeaderBytes && alignof(Adjustments) <= kScratchAlignment);
// The head refines this many logits, so every alternative has a refined one.
static_assert(THIMBLE_MAX_TOP_LOGPROBS <= std::tuple_size_v<TopTokens>);

// Of a number from 1 up. The C library's differs from one target to the next.
float natural_log(float value) {
  constexpr uint32_t kFractionBits = 23;
  constexpr std::array<float, 7> kAtanhSeries = {1 / 13.0F, 1 / 11.0F, 1 / 9.0F, 1 / 7.0F,
                                                 1 / 5.0F,  1 / 3.0F,  1.0F};
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t exponent = (bits - std::bit_cast<uint32_t>(1.0F)) >> kFractionBits;
  const auto mantissa = std::bit_cast<float>(bits - (exponent << kFractionBits));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  return static_cast<float>(exponent) / kernels::kLog2E +
         2 * ratio * kernels::horner(kAtanhSeries, ratio * ratio);
}

Status check_biases(const thimble_sampling& settings, uint32_t vocabulary) {
  if (settings.logit_bias_count > THIMBLE_MAX_LOGIT_BIAS)
    return {Code::limit, "too many tokens have a bias", settings.logit_bias_count,
            THIMBLE_MAX_LOGIT_BIAS};
  if (settings.logit_bias_count > 0 && settings.logit_bias == nullptr)
    return {Code::invalid_argument, "the logit bias is null"};
  for (const thimble_logit_bias& one : std::span(settings.logit_bias, settings.logit_bias_count)) {
    if (one.token >= vocabulary)
      return {Code::invalid_argument, "a token with a bias is outside the vocabulary"};
    if (!(one.bias <= std::numeric_limits<float>::max()))
      return {Code::invalid_argument, "a bias must be finite, or minus infinity"};
  }
  return {};
}

}  // namespace

uint32_t Adjustments::most_counts(const thimble_sampling& settings, uint32_t vocabulary) {
  if (settings.presence_penalty == 0 && settings.frequency_penalty == 0) return 0;
  return std::min(vocabulary, reply_limit_tokens(settings));
}

uint64_t Adjustments::scratch_bytes(const thimble_sampling& settings, uint32_t vocabulary) {
  if (!are_asked_for(settings)) return 0;
  return kHeaderBytes + uint64_t{most_counts(settings, vocabulary)} * sizeof(Count) +
         (settings.logprobs != nullptr ? uint64_t{vocabulary} * sizeof(float) : 0);
}

Result<Adjustments*> Adjustments::create(const thimble_sampling& settings, uint32_t vocabulary) {
  for (const float penalty : {settings.presence_penalty, settings.frequency_penalty}) {
    if (!(penalty >= -kMostPenalty && penalty <= kMostPenalty))
      return Status{Code::invalid_argument,
                    "the presence and frequency penalties must be from -100 to 100"};
  }
  THIMBLE_TRY(check_biases(settings, vocabulary));
  if (const uint32_t most = std::min<uint32_t>(THIMBLE_MAX_TOP_LOGPROBS, vocabulary);
      settings.logprobs != nullptr && settings.top_logprobs > most)
    return Status{Code::limit, "top_logprobs is too large", settings.top_logprobs, most};
  const uint64_t needed_bytes = scratch_bytes(settings, vocabulary);
  const uint64_t lent_bytes = settings.scratch != nullptr ? settings.scratch_bytes : 0;
  if (lent_bytes < needed_bytes)
    return Status{Code::limit, "the sampling's scratch is too small", needed_bytes, lent_bytes};
  if (reinterpret_cast<uintptr_t>(settings.scratch) % kScratchAlignment != 0)
    return Status{Code::misaligned, "the scratch does not start at a multiple of 8 bytes"};
  return new (settings.scratch) Adjustments(settings, vocabulary);
}

Adjustments::Adjustments(const thimble_sampling& settings, uint32_t vocabulary)
    : biases_(settings.logit_bias, settings.logit_bias_count),
      presence_penalty_(settings.presence_penalty),
      frequency_penalty_(settings.frequency_penalty),
      logprobs_(settings.logprobs, settings.logprobs != nullptr ? 1 + settings.top_logprobs : 0) {
  char* const arrays = static_cast<char*>(settings.scratch) + kHeaderBytes;
  const size_t counts = most_counts(settings, vocabulary);
  counts_ = counts > 0 ? reinterpret_cast<Count*>(arrays) : nullptr;
  own_logits_ = reinterpret_cast<float*>(arrays + counts * sizeof(Count));
}

void Adjustments::observe(std::span<float> logits, const kernels::KernelSet& kernels) {
  if (logprobs_.empty()) return;
  const auto vocabulary = static_cast<uint32_t>(logits.size());
  std::ranges::copy(logits, own_logits_);
  top_logit_ = kernels.maximum(logits.data(), vocabulary);
  top_logprob_ =
      -natural_log(kernels.exponentiate(logits.data(), vocabulary, top_logit_, kernels::kLog2E));
  std::copy_n(own_logits_, vocabulary, logits.data());
  if (logprobs_.size() == 1) return;

  TopTokens top{};
  const auto end = top.begin() + find_top_k(kernels, logits, top).size();
  std::sort(top.begin(), end, [logits](uint32_t a, uint32_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  for (size_t rank = 1; rank < logprobs_.size(); ++rank) logprobs_[rank] = score(top[rank - 1]);
}

thimble_logprob Adjustments::score(uint32_t token) const {
  return {token, std::max(own_logits_[token] - top_logit_ + top_logprob_,
                          std::numeric_limits<float>::lowest())};
}

// A draft model's vocabulary may be smaller, here and below.
void Adjustments::add_bias(std::span<float> logits) const {
  for (const auto& [token, bias] : biases_) {
    if (token < logits.size()) logits[token] = unmasked(logits[token] + bias);
  }
}

void Adjustments::penalize(std::span<float> logits) const {
  for (const auto& [token, times] : std::span(counts_, distinct_tokens_)) {
    if (token >= logits.size()) continue;
    const float penalty = static_cast<float>(times) * frequency_penalty_ + presence_penalty_;
    logits[token] = unmasked(logits[token] - penalty);
  }
}

void Adjustments::take(uint32_t token) {
  if (!logprobs_.empty()) logprobs_[0] = score(token);
  if (counts_ == nullptr) return;
  const std::span counts(counts_, distinct_tokens_);
  if (const auto known = std::ranges::find(counts, token, &Count::token); known != counts.end()) {
    ++known->times;
  } else {
    counts_[distinct_tokens_++] = {token, 1};
  }
}

}  // namespace thimble::sampling
