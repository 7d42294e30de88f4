// The gated delta rule of Qwen3.5, as a mixer. It has only the recurrent form: the chunked one
// would give other bits for other cuts of the input.
#pragma once

#include <array>
#include <cstdint>

#include "format/layers.h"
#include "runtime/compute/matmul.h"
#include "runtime/layers/batch.h"
#include "runtime/layers/mixer.h"

namespace thimble {

inline std::array<const Linear*, 3> linears_of(const DeltaRuleLayer& layer) {
  return {&layer.qkv, &layer.gate, &layer.rates};
}

// The convolution's inputs, and then the rates.
inline uint32_t projection_columns(const DeltaRuleLayer& layer) {
  return layer.convolution.channels + 2 * layer.value_heads;
}

uint32_t lane_bytes(const DeltaRuleLayer& layer);  // Of the workspace, for each thread.

void project(Matmul& matmul, const DeltaRuleLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows);
void mix(Engine& engine, const DeltaRuleLayer& layer, const Batch& batch, const MixerRows& rows);

// Moves a layer's state on by drafts that have been accepted. They pass again: a copy of the state
// for each would take forty times the bytes of its projections.
void accept(Engine& engine, const DeltaRuleLayer& layer, float* state, Rows projections,
            uint32_t tokens);

}  // namespace thimble
