// Gemma 4's third block, which gives each layer an embedding of the token for itself.
#pragma once

#include <cstdint>

#include "format/layers.h"
#include "runtime/compute/matmul.h"
#include "runtime/layers/batch.h"

namespace thimble {

uint32_t scratch_columns(const PerLayerInputLayer& layer, uint32_t hidden_size);

// `embeddings` are the rows that entered the first layer.
void add_per_layer_input(Matmul& matmul, uint32_t index, const Batch& batch, Rows embeddings,
                         Rows x, Rows scratch);

}  // namespace thimble
