#pragma once

#include <cstdint>

#include "runtime/state/kv/cache.h"
#include "runtime/state/recurrent/recurrent_state.h"

namespace thimble {

// The part of a sequence's state whose size the model fixes: the rings of its sliding layers, and
// its recurrent layers' floats. Each token overwrites some of it, so it cannot be rewound.
class FixedState {
 public:
  // All of these take the shape of the sequence's tiered cache.
  FixedState(Arena& arena, const kv::Shape& tiered, const kernels::KernelSet& kernels,
             const uint64_t& position);

  // What transfer() moves at a position. For a model with no such state it is always zero.
  static uint64_t transfer_bytes(const kv::Shape& tiered, uint64_t position);
  static uint64_t most_transfer_bytes(const kv::Shape& tiered) {
    return transfer_bytes(tiered, UINT64_MAX);
  }

  const kv::Cache& rings() const { return rings_; }
  const RecurrentState& recurrent() const { return recurrent_; }

  void reset();

  // Reading replaces it with the state at the sequence's position.
  void transfer(Transfer& transfer);

 private:
  void reset_rings();

  kv::Shape ring_shape_;
  kv::PagePool ring_pool_;
  kv::Cache rings_;
  RecurrentState recurrent_;
};

}  // namespace thimble
