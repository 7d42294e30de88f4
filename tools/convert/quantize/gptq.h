// The order in which a matrix's columns are rounded, and how later ones make up for earlier ones.
//
// This is GPTQ, in the form that needs one Cholesky factor and no inverse. A column's target is its
// weight plus a weighted sum of the errors made so far. The squared error in the matrix's output is
// then the sum over columns of cost * (target - rounded)².
#pragma once

#include <cstdint>
#include <vector>

#include "format/tiles.h"
#include "tools/convert/base/buffers.h"

namespace thimble::convert {

// One group of an int4 matrix, or one unit of an int8 one.
struct ColumnBlock {
  uint32_t index = 0;
  std::vector<uint32_t> columns;
  std::vector<float> costs;
  // A row for each of the columns, with a factor by which each error is subtracted: those of
  // earlier blocks, and those of this one. Both are empty without calibration.
  FloatMatrix across;
  FloatMatrix within;

  bool calibrated() const { return within.rows > 0; }
};

using Schedule = std::vector<ColumnBlock>;

constexpr uint32_t block_columns(const MatrixShape& shape) {
  return shape.type == WeightType::int4 ? shape.group_columns : kUnitColumns;
}

// Rounds every weight on its own.
Schedule plain_schedule(const MatrixShape& shape);

// Blocks, and the columns within each, go by falling diagonal. `damping` is added to the diagonal.
Schedule calibrated_schedule(const MatrixShape& shape, FloatMatrix hessian, float damping,
                             uint32_t threads);

}  // namespace thimble::convert
