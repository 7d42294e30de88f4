// The gated short convolution of LFM2, as a mixer.
#pragma once

#include <array>
#include <cstdint>

#include "format/layers.h"
#include "runtime/compute/matmul.h"
#include "runtime/layers/batch.h"
#include "runtime/layers/mixer.h"

namespace thimble {

inline std::array<const Linear*, 3> linears_of(const ShortConvolutionLayer& layer) {
  return {&layer.before, &layer.value, &layer.after};
}

inline uint32_t projection_columns(const ShortConvolutionLayer& layer) {
  return layer.convolution.channels;
}

void project(Matmul& matmul, const ShortConvolutionLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows);
void mix(Engine& engine, const ShortConvolutionLayer& layer, const Batch& batch,
         const MixerRows& rows);

// Moves a layer's state on by drafts that have been accepted.
void accept(const ShortConvolutionLayer& layer, float* state, Rows projections, uint32_t tokens);

}  // namespace thimble
