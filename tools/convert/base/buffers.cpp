#include "tools/convert/base/buffers.h"

#include <algorithm>

#include "format/tiles.h"

namespace thimble::convert {

FloatMatrix transposed(const FloatMatrix& matrix) {
  FloatMatrix out(matrix.columns, matrix.rows);
  for (uint32_t first = 0; first < matrix.rows; first += kStripRows) {
    const uint32_t end = std::min(first + kStripRows, matrix.rows);
    for (uint32_t column = 0; column < matrix.columns; ++column) {
      for (uint32_t row = first; row < end; ++row) out[column][row] = matrix[row][column];
    }
  }
  return out;
}

}  // namespace thimble::convert
