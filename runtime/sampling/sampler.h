#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "runtime/sampling/adjustments.h"
#include "runtime/sampling/candidates.h"
#include "runtime/sampling/penalties.h"
#include "runtime/sampling/token_filter.h"
#include "thimble/thimble.h"

namespace thimble::sampling {

// Picks tokens from logits. One seed gives the same tokens on every CPU.
//
// pick() applies the penalties, the bias, the filter, top-k and the temperature. It then draws, and
// draws again while top-p or min-p rejects the token, which spares it a sort.
class Sampler {
 public:
  static constexpr uint32_t kDefaultRepetitionTokens = 64;

  explicit Sampler(Arena& arena)
      : buffers_(arena.take<Candidates::Buffers>(Purpose::sessions, 1)) {}

  // Checks the settings, and starts a reply with them.
  Status start(const thimble_sampling& settings, uint32_t vocabulary);

  // The logits are finite, and are overwritten. The settings apply to the tokens that the filter
  // leaves. kNoToken if there are none. Text that has to repeat is picked without the penalties.
  uint32_t pick(std::span<float> logits, const RecentTokens& recent,
                const kernels::KernelSet& kernels, TokenFilter* filter = nullptr,
                bool penalizes = true);
  // Its first stage, with the bias.
  void penalize(std::span<float> logits, const RecentTokens& recent, bool penalizes = true) const;

  // The token that joins the reply after a pick.
  void take(uint32_t token) {
    if (adjusts()) adjustments_->take(token);
  }

 private:
  // Of thimble_sampling, with the defaults filled in.
  struct Settings {
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    float repetition_penalty;
    uint32_t repetition_tokens;
  };

  bool adjusts() const { return !kLlamaOnly && adjustments_ != nullptr; }
  float next_fraction();

  Candidates::Buffers* buffers_;
  Adjustments* adjustments_ = nullptr;
  Settings settings_{};
  uint64_t random_state_ = 0;
};

}  // namespace thimble::sampling
