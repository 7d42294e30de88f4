// Dense algebra on the runtime's kernels, which give the same bits on every CPU. A BLAS would not,
// and one different bit changes how every later weight of a row is rounded.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernels.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::convert {

// Detected once: asking the CPU is slow in a virtual machine.
const kernels::KernelSet& fastest_kernels();

// out[j][lane] += the sum over i of factors[j][i] * strip[i][lane], for the first `count` rows of
// `factors`. Writes `lanes` floats to each row of `out`; the rows are `stride` floats apart.
void add_matmul(const FloatMatrix& factors, uint32_t count, const Strip& strip, float* out,
                uint32_t lanes, size_t stride);

// Adds x xᵀ for each row x of `samples`, but only to the upper triangle.
void add_outer_products(const FloatMatrix& samples, FloatMatrix& sums, uint32_t threads);

// out[j][k] = the dot product of inputs[j] and weights[k].
FloatMatrix multiply(const FloatMatrix& inputs, const FloatMatrix& weights, uint32_t threads);

// Takes each column's mean from it, and returns those.
std::vector<float> centre_columns(FloatMatrix& matrix);

// Replaces the lower triangle of a positive definite matrix with L, where L Lᵀ is the matrix. No
// squared pivot comes out below `least_pivot`, whatever rounding does.
void cholesky(FloatMatrix& matrix, float least_pivot, uint32_t threads);

}  // namespace thimble::convert
