// Matmuls on the runtime's integer kernels, which are several times as fast as floats, and exact
// once their operands are rounded.
#pragma once

#include <cstdint>
#include <span>

#include "format/linear.h"
#include "format/tiles.h"
#include "tools/convert/base/buffers.h"

namespace thimble::convert {

// Writes an int8 matrix, with each row scaled, transformed and rounded as the runtime would an
// input.
void pack_as_inputs(const FloatMatrix& rows, std::span<const float> scales, uint8_t* out,
                    uint32_t threads);

// sums[i][j] += channels[i] · channels[j], for each row i of `sums` and at least every j >= i. The
// Hadamard transform then runs across tokens, which spreads outliers and changes no such product.
void add_channel_products(const FloatMatrix& channels, FloatMatrix& sums, uint32_t threads);

// out[token] += matrix · transform(inputs[token]), as the runtime computes an integer matrix.
void add_linear(const Matrix& matrix, const InputTransform& transform, const FloatMatrix& inputs,
                FloatMatrix& out, uint32_t threads);

}  // namespace thimble::convert
