// The stages of sampling that need memory for a whole reply, which the caller lends: the logit
// bias, the presence and frequency penalties, and logprobs.
#pragma once

#include <cstdint>
#include <span>

#include "format/llama_only.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "thimble/thimble.h"

namespace thimble::sampling {

constexpr uint32_t reply_limit_tokens(const thimble_sampling& settings) {
  return settings.max_tokens > 0 ? settings.max_tokens : 512;
}

// It lies at the start of the scratch, so a session keeps only a pointer.
class Adjustments {
 public:
  static bool are_asked_for(const thimble_sampling& settings) {
    return settings.presence_penalty != 0 || settings.frequency_penalty != 0 ||
           settings.logit_bias_count > 0 || settings.logprobs != nullptr;
  }
  static uint64_t scratch_bytes(const thimble_sampling& settings, uint32_t vocabulary);

  // Checks the settings, which ask for some.
  static Result<Adjustments*> create(const thimble_sampling& settings, uint32_t vocabulary);

  // Keeps what logprobs need of the model's own logits, and leaves those as they were.
  void observe(std::span<float> logits, const kernels::KernelSet& kernels);

  void add_bias(std::span<float> logits) const;
  void penalize(std::span<float> logits) const;

  // The token that the logits last observed have added to the reply.
  void take(uint32_t token);

 private:
  struct Count {
    uint32_t token;
    uint32_t times;
  };

  Adjustments(const thimble_sampling& settings, uint32_t vocabulary);

  static uint32_t most_counts(const thimble_sampling& settings, uint32_t vocabulary);
  thimble_logprob score(uint32_t token) const;

  std::span<const thimble_logit_bias> biases_;
  float presence_penalty_;
  float frequency_penalty_;
  Count* counts_;  // Null without those penalties.
  uint32_t distinct_tokens_ = 0;

  std::span<thimble_logprob> logprobs_;
  float* own_logits_;
  float top_logit_ = 0;
  float top_logprob_ = 0;
};

inline Status check_build_adjusts(const thimble_sampling& settings) {
  if (!kLlamaOnly || !Adjustments::are_asked_for(settings)) return {};
  return {Code::unsupported, "this build has no sampling that needs a scratch"};
}

}  // namespace thimble::sampling
