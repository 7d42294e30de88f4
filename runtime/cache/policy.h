// What a slot is worth. When a head must give up slots, those worth least leave, oldest first.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/kernels.h"

namespace thimble::cache {

// The public header repeats these values as thimble_policy.
enum class Policy : uint8_t { novel_mean, sum, max, mean, window };

constexpr bool is_scored(Policy policy) { return policy != Policy::window; }
constexpr kernels::Tally tally_of(Policy policy) {
  return policy == Policy::max ? kernels::Tally::max : kernels::Tally::sum;
}

// Sums of attention are halved each time the position passes a multiple of this, so they stay below
// 2 * 4096 tokens' worth and an endless stream cannot overflow them.
constexpr uint32_t kHalfLifeTokens = 4096;
static_assert(2.0F * kHalfLifeTokens * kernels::kScoreUnit <= 0x1p31F);

// The tokens that have looked at a slot of this age, each halved as often as its attention was.
constexpr float exposure(uint32_t age, uint64_t now) {
  const uint32_t unhalved = static_cast<uint32_t>((now - 1) % kHalfLifeTokens) + 1;
  if (age <= unhalved) return static_cast<float>(age);
  const uint32_t half_lives = std::min((age - unhalved) / kHalfLifeTokens, 30U);
  const uint32_t rest = (age - unhalved) % kHalfLifeTokens;
  const auto faded = std::bit_cast<float>((127U - half_lives) << 23U);
  return static_cast<float>(unhalved + kHalfLifeTokens) -
         faded * (kHalfLifeTokens - 0.5F * static_cast<float>(rest));
}

// Only heads that reach this far can fetch a fact, so only they weigh novelty. In the others it
// would displace slots that keep the text fluent, and every slot counts as having a novelty of 1.
constexpr float kFarReach = 0.055F;
constexpr uint32_t kNoveltyPower = 16;

struct Evidence {
  float attention;  // Its tally.
  float exposure;
  float novelty;  // One minus the cosine between its key and the head's usual key.
};

constexpr float worth(Policy policy, const Evidence& slot) {
  switch (policy) {
    case Policy::novel_mean: {
      // Attention keeps text fluent. Novelty keeps facts that nobody has asked about yet.
      float weight = slot.novelty;
      for (uint32_t power = 1; power < kNoveltyPower; power *= 2) weight *= weight;
      return slot.attention / slot.exposure * weight;
    }
    case Policy::mean: return slot.attention / slot.exposure;
    case Policy::sum:
    case Policy::max: return slot.attention;
    case Policy::window: break;
  }
  return 0;
}

}  // namespace thimble::cache
