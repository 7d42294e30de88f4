#pragma once

#include <cstdint>

#include "arena/arena.h"
#include "format/layers.h"
#include "format/transfer.h"

namespace thimble {

// What a sequence's convolutions and delta rules remember: some floats for each such layer. Only
// the layer knows their order.
class RecurrentState {
 public:
  RecurrentState(Arena& arena, const schema::Decoder& decoder);

  static uint64_t transfer_bytes(const schema::Decoder& decoder);  // Zero if no layer is recurrent.

  float* of_layer(uint32_t layer) const { return floats_ + static_cast<size_t>(starts_[layer]); }

  void reset() const;  // To zeros.

  // Any floats are a state, so reading has nothing to check.
  void transfer(Transfer& transfer) const;

 private:
  const schema::Decoder& decoder_;
  uint64_t* starts_;  // For each layer of the decoder.
  float* floats_ = nullptr;
};

}  // namespace thimble
