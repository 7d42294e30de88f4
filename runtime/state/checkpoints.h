#pragma once

#include <array>
#include <cstdint>

#include "runtime/state/fixed_state.h"

namespace thimble {

constexpr uint32_t kMostCheckpoints = 16;

// Copies of a sequence's FixedState at some earlier positions, which a rewind can go back to. Those
// are multiples of 32, since only there can the tiered cache follow exactly.
class Checkpoints {
 public:
  Checkpoints(Arena& arena, const kv::Shape& tiered, uint32_t capacity);

  // The latest that is not after `position`, or zero.
  uint64_t latest_by(uint64_t position) const;

  // `position` is the state's, and is after all the others. If there is no room, the oldest makes
  // way, but for any in the pinned prefix: every later prompt is likely to start with that.
  void take(FixedState& state, uint64_t position, uint64_t pinned_end);
  void restore(FixedState& state, uint64_t position) const;
  void drop_after(uint64_t position);

  // One more copy, if the cache has room for a temporary fork: that of the state at its start.
  void set_aside(FixedState& state) const;
  void take_back(FixedState& state) const;

  // Those of a sequence that has reached `position`. Reading needs there to be none, and keeps as
  // many as there is room for.
  void transfer(Transfer& transfer, uint64_t position, uint64_t pinned_end);
  static uint64_t most_transfer_bytes(const kv::Shape& tiered, uint32_t capacity);

 private:
  uint8_t* bytes_of(uint64_t position) const;
  uint8_t* aside_bytes() const { return bytes_ + static_cast<size_t>(stride_bytes_ * capacity_); }
  uint8_t* add(uint64_t position, uint64_t pinned_end);

  const kv::Shape& tiered_;
  uint32_t capacity_;
  uint64_t stride_bytes_;
  uint8_t* bytes_;
  std::array<uint64_t, kMostCheckpoints> positions_{};  // Zero where a place is free.
};

}  // namespace thimble
