#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "thimble/thimble.h"

namespace thimble {

// Picks tokens from logits. One seed gives the same tokens on every CPU.
class Sampler {
 public:
  Sampler() = default;
  explicit Sampler(Arena& arena);

  // Checks the settings, and starts a reply with them.
  Status start(const thimble_sampling& settings);

  // Every token of the stream passes here, for the repetition penalty.
  void observe(uint32_t token);
  void forget();

  // The logits are finite, and are overwritten.
  uint32_t pick(std::span<float> logits, const kernels::KernelSet& kernels);
};

}  // namespace thimble
