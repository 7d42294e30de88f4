#pragma once

#include <cstdint>

#include "format/model_file.h"
#include "runtime/compute/engine.h"

namespace thimble {

// Whether every token has an embedding.
Status check_tokens(const ModelFile& model, std::span<const uint32_t> tokens);

// Adds a matrix's row, as it is stored, to `out`.
void add_row(const Matrix& matrix, uint32_t row, float* out);

struct EmbeddingTable {
  uint32_t matrix;
  const float* scale;  // For each column.
};

// Writes the vector that a row stands for. `out` has room for it, padded to a whole unit.
void read_row(const ModelFile& model, const Engine& engine, EmbeddingTable table, uint32_t row,
              float* out);

}  // namespace thimble
