// What every kind of mixer offers the decoder. Each overloads these on its layer's description:
//
//   linears_of(layer)          Those of its input.
//   projection_columns(layer)  Of MixerRows::projections.
//   project(matmul, ...)       All that needs no state, so that tokens may take it in any order.
//   mix(engine, ...)           Takes each sequence's tokens through its state, in order.
//
// A draft leaves no trace on the state. Its projections are all that accepting it later needs.
#pragma once

#include <cstdint>

#include "runtime/compute/rows.h"

namespace thimble {

struct MixerRows {
  uint32_t layer;    // In the decoder.
  Rows projections;  // mix() leaves them as they are.
  Rows out;          // The input of the layer's `output`. project() may leave a gate there.
};

}  // namespace thimble
