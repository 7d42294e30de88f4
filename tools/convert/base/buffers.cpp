#include "tools/convert/base/buffers.h"

#include <algorithm>
#include <cstring>

#include "arena/checked.h"

namespace thimble::convert {
namespace {

// A cache line of floats, so that each is read and written whole.
constexpr uint32_t kSquareSide = 16;

void transpose_four(const float* from, size_t from_stride, float* to, size_t to_stride) {
  using Four [[gnu::vector_size(4 * sizeof(float))]] = float;
  Four rows[4];
  for (size_t row = 0; row < 4; ++row)
    std::memcpy(&rows[row], from + row * from_stride, sizeof(Four));
  const auto low = [](Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const Four mixed[4] = {low(rows[0], rows[2]), low(rows[1], rows[3]), high(rows[0], rows[2]),
                         high(rows[1], rows[3])};
  const Four columns[4] = {low(mixed[0], mixed[1]), high(mixed[0], mixed[1]),
                           low(mixed[2], mixed[3]), high(mixed[2], mixed[3])};
  for (size_t row = 0; row < 4; ++row)
    std::memcpy(to + row * to_stride, &columns[row], sizeof(Four));
}

}  // namespace

void transpose(const float* from, size_t from_stride, uint32_t rows, uint32_t columns, float* to,
               size_t to_stride) {
  for (size_t top = 0; top < rows; top += kSquareSide) {
    const size_t bottom = std::min<size_t>(top + kSquareSide, rows);
    size_t column = 0;
    for (; bottom - top == kSquareSide && column + 4 <= columns; column += 4) {
      for (size_t row = top; row < top + kSquareSide; row += 4) {
        transpose_four(from + row * from_stride + column, from_stride,
                       to + column * to_stride + row, to_stride);
      }
    }
    for (; column < columns; ++column) {
      for (size_t row = top; row < bottom; ++row)
        to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

FloatMatrix transposed(const FloatMatrix& matrix) {
  FloatMatrix out(matrix.columns, matrix.rows);
  transpose(matrix.values.data(), matrix.columns, matrix.rows, matrix.columns, out.values.data(),
            out.columns);
  return out;
}

}  // namespace thimble::convert
