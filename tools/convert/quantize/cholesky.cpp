#include "tools/convert/quantize/cholesky.h"

#include <algorithm>
#include <cmath>

#include "tools/convert/base/parallel.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

void divide_lanes(float* row, float pivot) {
  for (uint32_t lane = 0; lane < kPanelLanes; ++lane) row[lane] /= pivot;
}

}  // namespace

Cholesky::Cholesky(uint32_t size, const RowReader& read_row, float least_pivot, uint32_t threads)
    : size_(size) {
  for (uint32_t first = 0; first < size; first += kPanelLanes)
    panels_.emplace_back(size - first, kPanelLanes);
  parallel_for(threads, size / kPanelLanes, [&](uint32_t block) {
    std::vector<float> values(size_t{block + 1} * kPanelLanes);
    for (uint32_t row = block * kPanelLanes; row < values.size(); ++row) {
      read_row(row, {values.data(), row + 1});
      for (uint32_t panel = 0; panel <= block; ++panel) {
        std::copy_n(&values[size_t{panel} * kPanelLanes], kPanelLanes,
                    panels_[panel][row - panel * kPanelLanes].data());
      }
    }
  });

  for (uint32_t block = size / kPanelLanes; block-- > 0;) {
    const uint32_t first = block * kPanelLanes;
    factor_diagonal(first, least_pivot);
    parallel_for(threads, block, [&](uint32_t panel) {
      substitute_back(first, panels_[panel][first - panel * kPanelLanes].data());
    });
  }
}

void Cholesky::factor_diagonal(uint32_t first, float least_pivot) {
  FloatMatrix& panel = panels_[first / kPanelLanes];
  const auto subtract = panel_kernels().subtract_products;
  const float* below = panel[kPanelLanes].data();
  subtract({below, 1, kPanelLanes}, kPanelLanes, below, panel.rows - kPanelLanes, panel[0].data());
  for (uint32_t row = kPanelLanes; row-- > 0;) {
    const std::span<float> own = panel[row];
    const float* next = panel[row + 1].data();
    if (row + 1 < kPanelLanes)
      subtract({next + row, 0, kPanelLanes}, 1, next, kPanelLanes - 1 - row, own.data());
    const float pivot = std::sqrt(std::max(least_pivot, own[row]));
    divide_lanes(own.data(), pivot);
    own[row] = pivot;
    std::ranges::fill(own.subspan(row + 1), 0.0F);
  }
}

// Solves Mᵀ u = b for one block of rows. They hold b, and are followed by the later rows of u.
void Cholesky::substitute_back(uint32_t first, float* rows) const {
  const FloatMatrix& panel = panels_[first / kPanelLanes];
  const auto subtract = panel_kernels().subtract_products;
  const auto row_at = [&](size_t row) { return rows + row * kPanelLanes; };
  subtract({panel[kPanelLanes].data(), 1, kPanelLanes}, kPanelLanes, row_at(kPanelLanes),
           panel.rows - kPanelLanes, rows);
  for (uint32_t row = kPanelLanes; row-- > 0;) {
    divide_lanes(row_at(row), panel[row][row]);
    subtract({panel[row].data(), 1, 0}, row, row_at(row), 1, rows);
  }
}

void Cholesky::solve(FloatMatrix& panel) const {
  for (uint32_t first = size_; first > 0; first -= kPanelLanes)
    substitute_back(first - kPanelLanes, panel[first - kPanelLanes].data());

  const auto subtract = panel_kernels().subtract_products;
  for (uint32_t first = 0; first < size_; first += kPanelLanes) {
    const float* solved = panel[first].data();
    const uint32_t end = first + kPanelLanes;
    for (uint32_t row = first; row < end; ++row) {
      subtract({entry(row, first), 0, 1}, 1, solved, row - first, panel[row].data());
      divide_lanes(panel[row].data(), at(row, row));
    }
    if (end < size_)
      subtract({entry(end, first), kPanelLanes, 1}, size_ - end, solved, kPanelLanes,
               panel[end].data());
  }
}

}  // namespace thimble::convert
