#include "tools/convert/quantize/algebra.h"

#include <algorithm>
#include <functional>

#include "tools/convert/base/parallel.h"

namespace thimble::convert {
namespace {

// Rows that stay in the cache while the rest of a matrix, or all of another, passes by.
constexpr uint32_t kPanelRows = 64;

// out[j][lane] += the sum over i of factors[j][i] * strip[i][lane], for the first `count` rows of
// `factors`. Writes `lanes` floats to each row of `out`; the rows are `stride` floats apart.
void add_matmul(const FloatMatrix& factors, uint32_t count, const Strip& strip, float* out,
                uint32_t lanes, size_t stride) {
  const Matrix matrix = {{WeightType::fp32, lanes, factors.columns},
                         reinterpret_cast<const uint8_t*>(strip.data())};
  // An Input is writable for the sake of prepare_input; a product only reads it.
  const kernels::Input input = {count, nullptr, nullptr, const_cast<float*>(factors.values.data())};
  thread_local Bytes workspace;
  workspace.resize(std::max<size_t>(workspace.size(), kernels::matmul_workspace_bytes(count)));
  fastest_kernels().multiply[static_cast<size_t>(WeightType::fp32)](
      matrix, {0, 1}, input, {out, stride, kernels::Combine::add}, workspace.data());
}

}  // namespace

const kernels::KernelSet& fastest_kernels() {
  static const kernels::KernelSet& set = *kernels::supported_set(0);
  return set;
}

std::vector<const PanelKernels*> supported_panel_kernels() {
  std::vector<const PanelKernels*> found;
#ifdef THIMBLE_X86_PANEL_KERNELS
  if (__builtin_cpu_supports("avx512f")) found.push_back(&kAvx512PanelKernels);
  if (__builtin_cpu_supports("avx2")) found.push_back(&kAvx2PanelKernels);
#endif
  found.push_back(&kBaselinePanelKernels);
  return found;
}

const PanelKernels& panel_kernels() {
  static const PanelKernels& set = *supported_panel_kernels().front();
  return set;
}

void add_outer_products(const FloatMatrix& samples, FloatMatrix& sums, uint32_t threads) {
  const FloatMatrix channels = transposed(samples);
  const uint32_t strips = divide_up(channels.rows, kStripRows);
  parallel_for(threads, strips, [&](uint32_t task) {
    const uint32_t strip = strips - 1 - task;  // The longest first.
    const uint32_t first = strip * kStripRows;
    const uint32_t lanes = std::min(kStripRows, channels.rows - first);
    add_matmul(channels, first + lanes, gather_strip(channels, strip, channels.columns),
               &sums[0][first], lanes, sums.columns);
  });
}

FloatMatrix multiply(const FloatMatrix& inputs, const FloatMatrix& weights, uint32_t threads) {
  std::vector<Strip> strips(divide_up(weights.rows, kStripRows));
  for (uint32_t strip = 0; strip < strips.size(); ++strip) {
    strips[strip] = gather_strip(weights, strip, weights.columns);
  }
  FloatMatrix out(inputs.rows, weights.rows);
  parallel_for(threads, divide_up(inputs.rows, kPanelRows), [&](uint32_t task) {
    const uint32_t first = task * kPanelRows;
    FloatMatrix panel(std::min(kPanelRows, inputs.rows - first), inputs.columns);
    std::copy_n(inputs[first].data(), panel.values.size(), panel.values.data());
    for (uint32_t row = 0; row < weights.rows; row += kStripRows) {
      add_matmul(panel, panel.rows, strips[row / kStripRows], &out[first][row],
                 std::min(kStripRows, weights.rows - row), out.columns);
    }
  });
  return out;
}

std::vector<float> centre_columns(FloatMatrix& matrix) {
  std::vector<double> sums(matrix.columns);
  for (uint32_t row = 0; row < matrix.rows; ++row)
    std::ranges::transform(sums, matrix[row], sums.begin(), std::plus());
  std::vector<float> means(matrix.columns);
  std::ranges::transform(sums, means.begin(),
                         [&](double sum) { return static_cast<float>(sum / matrix.rows); });
  for (uint32_t row = 0; row < matrix.rows; ++row)
    fastest_kernels().blend(matrix[row].data(), 1, means.data(), -1, matrix.columns);
  return means;
}

}  // namespace thimble::convert
