// Dense algebra on the runtime's kernels, which give the same bits on every CPU. A BLAS would not,
// and one different bit changes how every later weight of a row is rounded.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernels.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/quantize/panel_kernels.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::convert {

// Detected once: asking the CPU is slow in a virtual machine.
const kernels::KernelSet& fastest_kernels();

// Those that this CPU can run, fastest first.
std::vector<const PanelKernels*> supported_panel_kernels();
const PanelKernels& panel_kernels();

// Adds x xᵀ for each row x of `samples`, but only to the upper triangle.
void add_outer_products(const FloatMatrix& samples, FloatMatrix& sums, uint32_t threads);

// out[j][k] = the dot product of inputs[j] and weights[k].
FloatMatrix multiply(const FloatMatrix& inputs, const FloatMatrix& weights, uint32_t threads);

// Takes each column's mean from it, and returns those.
std::vector<float> centre_columns(FloatMatrix& matrix);

}  // namespace thimble::convert
