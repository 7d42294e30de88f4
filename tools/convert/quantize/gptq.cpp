#include "tools/convert/quantize/gptq.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tools/convert/quantize/cholesky.h"

namespace thimble::convert {

Schedule plain_schedule(const MatrixShape& shape) {
  const uint32_t size = block_columns(shape);
  Schedule schedule;
  for (uint32_t first = 0; first < shape.padded_columns(); first += size) {
    ColumnBlock& block = schedule.emplace_back();
    block.index = first / size;
    block.columns.resize(std::min(size, shape.padded_columns() - first));
    std::iota(block.columns.begin(), block.columns.end(), first);
    block.costs.assign(block.columns.size(), 1);
  }
  return schedule;
}

Schedule calibrated_schedule(const MatrixShape& shape, FloatMatrix hessian, float damping,
                             uint32_t threads) {
  const auto diagonal = [&](uint32_t column) { return hessian[column][column]; };
  const auto mean_diagonal = [&](const std::vector<uint32_t>& columns) {
    double sum = 0;
    for (const uint32_t column : columns) sum += diagonal(column);
    return static_cast<float>(sum / static_cast<double>(columns.size()));
  };
  Schedule schedule = plain_schedule(shape);
  // The largest inputs go first, and equal ones in their own order.
  std::ranges::sort(schedule, {}, [&](const ColumnBlock& block) {
    return std::pair(-mean_diagonal(block.columns), block.index);
  });
  std::vector<uint32_t> order;
  for (ColumnBlock& block : schedule) {
    std::ranges::sort(block.columns, {},
                      [&](uint32_t column) { return std::pair(-diagonal(column), column); });
    order.insert(order.end(), block.columns.begin(), block.columns.end());
  }
  if (mean_diagonal(order) <= 0) return schedule;  // The input was always zero.

  const auto read_row = [&](uint32_t row, std::span<float> out) {
    const std::span<const float> entries = hessian[order[row]];
    for (uint32_t column = 0; column <= row; ++column) out[column] = entries[order[column]];
    out[row] += damping;
  };
  const Cholesky factor(hessian.rows, read_row, damping, threads);
  hessian = {};

  uint32_t done = 0;
  for (ColumnBlock& block : schedule) {
    const auto size = static_cast<uint32_t>(block.columns.size());
    block.across = FloatMatrix(size, done);
    block.within = FloatMatrix(size, size);
    for (uint32_t at = 0; at < size; ++at) {
      const float pivot = factor.at(done + at, done + at);
      block.costs[at] = pivot * pivot;
      for (uint32_t earlier = 0; earlier < done + at; ++earlier) {
        float& out = earlier < done ? block.across[at][earlier] : block.within[at][earlier - done];
        out = -factor.at(done + at, earlier) / pivot;
      }
    }
    done += size;
  }
  return schedule;
}

}  // namespace thimble::convert
