// The arithmetic of LoRA and DoRA.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/convert/base/buffers.h"

namespace thimble::convert {

// Adds scale * left * right to a matrix, some rows at a time.
struct LowRankUpdate {
  FloatMatrix left;   // A row for each of the matrix's.
  FloatMatrix right;  // Its rows are as long as the matrix's.
  float scale = 1;
  std::vector<float> lengths;  // Unless it is empty, each row is then given its length here.

  void apply(uint64_t first_row, FloatMatrix& rows) const;
};

}  // namespace thimble::convert
