// A slot's eviction score. When a head must give up slots, the lowest leave, oldest first.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/kernels.h"

namespace thimble::kv {

// The public header repeats these values as thimble_policy.
enum class Policy : uint8_t { novel_mean, sum, max, mean, window };

constexpr bool is_scored(Policy policy) { return policy != Policy::window; }
constexpr kernels::Reduction reduction_of(Policy policy) {
  return policy == Policy::max ? kernels::Reduction::max : kernels::Reduction::sum;
}

// Sums of attention are halved each time the position passes a multiple of this, so they stay below
// 2 * 4096 tokens' worth and an endless stream cannot overflow them.
constexpr uint32_t kHalfLifeTokens = 4096;
static_assert(2.0F * kHalfLifeTokens * kernels::kScoreUnit <= 0x1p31F);

// The tokens, or frames, that have looked at a slot of this age, each halved as often as its
// attention was.
template <uint32_t kHalfLife = kHalfLifeTokens>
constexpr float exposure(uint32_t age, uint64_t now) {
  const uint32_t unhalved = static_cast<uint32_t>((now - 1) % kHalfLife) + 1;
  if (age <= unhalved) return static_cast<float>(age);
  const uint32_t half_lives = std::min((age - unhalved) / kHalfLife, 30U);
  const uint32_t rest = (age - unhalved) % kHalfLife;
  const auto faded = std::bit_cast<float>((127U - half_lives) << 23U);
  return static_cast<float>(unhalved + kHalfLife) -
         faded * (kHalfLife - 0.5F * static_cast<float>(rest));
}

// Only heads with this retrieval score can fetch a fact, so only they weigh novelty. In the others
// it would displace slots that keep the text fluent, and every slot counts as having a novelty
// of 1.
constexpr float kRetrievalHeadScore = 0.055F;
constexpr uint32_t kTextNoveltyPower = 16;

// Takes a key, before RoPE, into a head's mean key, and returns how novel it is. The mean key is
// a plain mean at first, and then follows about kMeanKeyTokens of the latest.
inline float measure_novelty(const kernels::KernelSet& kernels, const float* key,
                             std::span<float> mean_key, uint64_t keys_before) {
  constexpr uint64_t kMeanKeyTokens = 4096;
  const auto size = static_cast<uint32_t>(mean_key.size());
  const auto inverse_length = [&](const float* vector) {
    return 1 / __builtin_sqrtf(kernels.dot(vector, vector, size) + 1e-20F);
  };
  if (keys_before == 0) std::ranges::fill(mean_key, 0.0F);
  const float to_unit = inverse_length(key);
  const float weight =
      1 / static_cast<float>(static_cast<uint32_t>(std::min(keys_before + 1, kMeanKeyTokens)));
  kernels.blend(mean_key.data(), 1 - weight, key, to_unit * weight, size);
  return 1 - kernels.dot(key, mean_key.data(), size) * to_unit * inverse_length(mean_key.data());
}

struct Evidence {
  float attention;  // Its accumulated attention.
  float exposure;
  float novelty;  // One minus the cosine between its key and the head's mean key.
  uint32_t novelty_power;
};

// Importance is down to a half at this age, so that an endless stream has room for new facts.
constexpr float kImportanceFadeTokens = 8192;

constexpr float novelty_weight(const Evidence& slot) {
  float weight = slot.novelty;
  for (uint32_t power = 1; power < slot.novelty_power; power *= 2) weight *= weight;
  return weight;
}

// The default policy in a head with learned importance: the attention that the slot has been
// getting, and what it may yet get.
constexpr float learned_score(const Evidence& slot, uint32_t age) {
  const float faded = kImportanceFadeTokens / (kImportanceFadeTokens + static_cast<float>(age));
  return slot.attention / slot.exposure + novelty_weight(slot) * kernels::kScoreUnit * faded;
}

constexpr float eviction_score(Policy policy, const Evidence& slot) {
  switch (policy) {
    // Attention keeps text fluent. Novelty keeps facts that nobody has asked about yet.
    case Policy::novel_mean: return slot.attention / slot.exposure * novelty_weight(slot);
    case Policy::mean: return slot.attention / slot.exposure;
    case Policy::sum:
    case Policy::max: return slot.attention;
    case Policy::window: break;
  }
  return 0;
}

}  // namespace thimble::kv
