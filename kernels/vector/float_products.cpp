#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

constexpr size_t kPrefetchBytes = 2048;

THIMBLE_INLINE Floats load_column(const float* weights) { return load<Floats>(weights); }
THIMBLE_INLINE Floats load_column(const Half* weights) { return load_halves(weights); }

template <class Weight, uint32_t kTokens>
[[gnu::noinline]] void multiply_strip(const Matrix& matrix, uint32_t strip, const Input& input,
                                      uint32_t first_token, const Output& output) {
  const auto* weights = reinterpret_cast<const Weight*>(matrix.strip(strip));
  const size_t columns = matrix.columns;
  const float* x = input.floats + first_token * columns;
  Floats sums[kTokens] = {};
  for (size_t column = 0; column < columns; ++column, weights += kStripRows) {
    prefetch(weights, kPrefetchBytes, 1);
    const Floats rows = load_column(weights);
    THIMBLE_UNROLL
    for (size_t token = 0; token < kTokens; ++token) {
      sums[token] = sums[token] + rows * x[token * columns + column];
    }
  }
  THIMBLE_UNROLL
  for (uint32_t token = 0; token < kTokens; ++token) {
    emit(matrix, strip, first_token + token, sums[token], output);
  }
}

template <class Weight>
void multiply(const Matrix& matrix, StripRange strips, const Input& input, const Output& output) {
  for (uint32_t strip = strips.first; strip < strips.end; ++strip) {
    for_tiles<kFloatTokens>(input.tokens, [&]<uint32_t kTokens>(uint32_t first) {
      multiply_strip<Weight, kTokens>(matrix, strip, input, first, output);
    });
  }
}

}  // namespace

void multiply_fp32(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* /*workspace*/) {
  multiply<float>(matrix, strips, input, output);
}

void multiply_fp16(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* /*workspace*/) {
  multiply<Half>(matrix, strips, input, output);
}

}  // namespace thimble::kernels::THIMBLE_SET
