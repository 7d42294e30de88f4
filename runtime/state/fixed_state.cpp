#include "runtime/state/fixed_state.h"

#include "runtime/state/kv/window_ring.h"

namespace thimble {

FixedState::FixedState(Arena& arena, const kv::Shape& tiered, const kernels::KernelSet& kernels,
                       const uint64_t& position)
    : ring_shape_(tiered.rings()),
      ring_pool_(arena, ring_shape_, ring_shape_.quota, kernels),
      rings_(arena, ring_shape_, ring_pool_, position),
      recurrent_(arena, tiered.decoder()) {}

uint64_t FixedState::transfer_bytes(const kv::Shape& tiered, uint64_t position) {
  return kv::ring_transfer_bytes(tiered.rings(), position) +
         RecurrentState::transfer_bytes(tiered.decoder());
}

void FixedState::reset() {
  reset_rings();
  recurrent_.reset();
}

// A ring counts from the stream's start, wherever the stream stands when it is emptied.
void FixedState::reset_rings() {
  rings_.reset();
  rings_.set_pins(kv::Pins());
}

void FixedState::transfer(Transfer& transfer) {
  if (transfer.reading()) reset_rings();
  for (uint32_t index = 0; index < ring_shape_.heads; ++index)
    kv::transfer_ring(rings_.head(index), transfer, rings_.position());
  recurrent_.transfer(transfer);
}

}  // namespace thimble
