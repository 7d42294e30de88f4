// What each layer of a decoder must satisfy.
#pragma once

#include <cstdint>

#include "format/model_generated.h"
#include "platform/status.h"

namespace thimble {

// The decoder's own sizes, its RoPE tables and the layers before this one must have been verified.
Status verify_layer(const schema::Model& model, uint32_t index);

// Whether the matrix is the per-layer embedding. That may stay on storage, so it has no other use.
bool is_paged(const schema::Model& model, uint32_t matrix_index);

}  // namespace thimble
