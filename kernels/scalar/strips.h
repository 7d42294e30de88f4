// The walk over strips, tokens and spans that a matmul takes, whatever multiplies a unit.
#pragma once

#include "kernels/scalar/scalar.h"

namespace thimble::kernels::scalar {

using StripSums = std::array<float, kStripRows>;

// Unsigned, because a partial sum may wrap on its way to a total that fits.
using SpanSums = std::array<uint32_t, kStripRows>;

// Calls product(strip, token) for each strip and token, and combines it into the output.
template <class Product>
void multiply(const Matrix& matrix, StripRange strips, const Input& input, const Output& output,
              Product product) {
  for (uint32_t strip = strips.first; strip < strips.end; ++strip) {
    const uint32_t rows = std::min(kStripRows, matrix.rows - strip * kStripRows);
    for (uint32_t token = 0; token < input.tokens; ++token) {
      StripSums sums = product(matrix.strip(strip), token);
      float* out = output.values + token * output.stride + size_t{strip} * kStripRows;
      for (uint32_t row = 0; row < rows; ++row) {
        if (output.bias != nullptr) sums[row] += output.bias[strip * kStripRows + row];
        out[row] = combined(output.combine, out[row], sums[row]);
      }
    }
  }
}

template <auto kAddUnit>
void multiply_integers(const Matrix& matrix, StripRange strips, const Input& input,
                       const Output& output, float unit_value) {
  multiply(matrix, strips, input, output, [&](const uint8_t* strip, uint32_t token) {
    StripSums sums{};
    for (uint32_t first = 0; first < matrix.units(); first += kSpanUnits) {
      SpanSums span{};
      for (uint32_t unit = first; unit < std::min(matrix.units(), first + kSpanUnits); ++unit) {
        kAddUnit(matrix, strip, unit, input.units[size_t{unit} * input.tokens + token], span);
      }
      for (uint32_t row = 0; row < kStripRows; ++row) {
        sums[row] += static_cast<float>(static_cast<int32_t>(span[row]));
      }
    }
    const auto* row_scales = reinterpret_cast<const float*>(strip);
    for (uint32_t row = 0; row < kStripRows; ++row) {
      sums[row] = sums[row] * (row_scales[row] * unit_value) * input.scales[token];
    }
    return sums;
  });
}

}  // namespace thimble::kernels::scalar
