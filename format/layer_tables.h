// What each layer of a decoder must satisfy.
#pragma once

#include <cstdint>

#include "format/model_generated.h"
#include "platform/status.h"

namespace thimble {

// As schema::Decoder verifies itself as a FlatBuffer, but only the fields of format 1, in a
// fraction of the code. No other field may be read unless is_format_1 has found that there is none.
bool verify_format_1_fields(flatbuffers::Verifier& verifier, const schema::Decoder& decoder);

// The decoder's own sizes, its RoPE tables and the layers before this one must have been verified.
Status verify_layer(const schema::Model& model, uint32_t index);

// Whether the matrix is the per-layer embedding. That may stay on storage, so it has no other use.
bool is_paged(const schema::Model& model, uint32_t matrix_index);

}  // namespace thimble
