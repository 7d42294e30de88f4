// Sixteen rows of a matrix at a time, and their place in the layout of format/tiles.h.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <vector>

#include "format/tiles.h"
#include "tools/convert/base/buffers.h"

namespace thimble::convert {

// A value for each row. All arithmetic is lane by lane, so every CPU rounds it alike.
using Lanes = Eigen::Array<float, kStripRows, 1>;

// Column after column, which is also the layout of an fp32 strip.
using Strip = AlignedVector<Lanes>;

// Integers throughout, but for the row scales.
struct QuantizedStrip {
  Lanes row_scales;
  Strip sub_scales;   // For each group.
  Strip zero_points;  // Likewise.
  Strip codes;        // For each padded column.
};

// Rows and columns that the matrix lacks are zero.
Strip gather_strip(const FloatMatrix& matrix, uint32_t strip, uint32_t columns);

// The orthonormal Hadamard transform of each unit of 64 columns.
void hadamard(Strip& strip);

// Returns false if a value is too large for the type.
[[nodiscard]] bool pack_floats(const Strip& strip, WeightType type, uint8_t* out);

void pack_integers(const QuantizedStrip& strip, const MatrixShape& shape, uint8_t* out);

// What an integer strip stands for, still transformed.
Strip unpack_integers(const Matrix& matrix, uint32_t strip);

}  // namespace thimble::convert
