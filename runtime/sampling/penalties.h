// Penalties on the logits of tokens that a stream has had lately.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "arena/arena.h"
#include "runtime/sampling/token_filter.h"

namespace thimble::sampling {

// The latest tokens that were computed, of prompts and replies alike.
class RecentTokens {
 public:
  static constexpr uint32_t kCapacity = 256;

  explicit RecentTokens(Arena& arena) : ring_(arena.take<uint32_t>(Purpose::sessions, kCapacity)) {}

  void push(uint32_t token) { ring_[pushed_++ % kCapacity] = token; }
  void clear() { pushed_ = 0; }
  uint32_t size() const { return static_cast<uint32_t>(std::min<uint64_t>(pushed_, kCapacity)); }
  uint32_t at_age(uint32_t age) const { return ring_[(pushed_ - 1 - age) % kCapacity]; }

 private:
  uint32_t* ring_;
  uint64_t pushed_ = 0;
};

// Whatever is done to a logit, it stays finite and above those that are masked.
inline float unmasked(float logit) {
  return std::clamp(logit, kMaskedLogit / 2, std::numeric_limits<float>::max());
}

// Once for each token among the latest `window_tokens`, however often it came.
inline void apply_repetition_penalty(std::span<float> logits, const RecentTokens& recent,
                                     uint32_t window_tokens, float penalty) {
  for (uint32_t age = 0; age < std::min(recent.size(), window_tokens); ++age) {
    const uint32_t token = recent.at_age(age);
    uint32_t latest_age = 0;
    while (recent.at_age(latest_age) != token) ++latest_age;
    if (latest_age != age || token >= logits.size()) continue;  // A picture's have no logits.
    float& logit = logits[token];
    logit = unmasked(logit < 0 ? logit * penalty : logit / penalty);
  }
}

}  // namespace thimble::sampling
