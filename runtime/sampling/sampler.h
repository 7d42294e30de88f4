#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "runtime/sampling/candidates.h"
#include "runtime/sampling/penalties.h"
#include "runtime/sampling/token_filter.h"
#include "thimble/thimble.h"

namespace thimble::sampling {

// Picks tokens from logits. One seed gives the same tokens on every CPU.
//
// pick() applies the penalties, the filter, top-k and the temperature. It then draws, and draws
// again while top-p or min-p rejects the token, which spares it a sort.
class Sampler {
 public:
  static constexpr uint32_t kDefaultRepetitionTokens = 64;

  explicit Sampler(Arena& arena)
      : buffers_(arena.take<Candidates::Buffers>(Purpose::sessions, 1)) {}

  // Checks the settings, and starts a reply with them.
  Status start(const thimble_sampling& settings);

  // The logits are finite, and are overwritten. The settings apply to the tokens that the filter
  // leaves. kNoToken if there are none.
  uint32_t pick(std::span<float> logits, const RecentTokens& recent,
                const kernels::KernelSet& kernels, TokenFilter* filter = nullptr);
  void penalize(std::span<float> logits, const RecentTokens& recent) const;  // Its first stage.

 private:
  // Of thimble_sampling, with the defaults filled in.
  struct Settings {
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    float repetition_penalty;
    uint32_t repetition_tokens;
    uint64_t seed;
  };

  float next_fraction();

  Candidates::Buffers* buffers_;
  Settings settings_{};
  uint64_t draws_ = 0;
};

}  // namespace thimble::sampling
