#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tools/convert/base/buffers.h"
#include "tools/convert/quantize/panel_kernels.h"

namespace thimble::convert {

// The lower triangular M for which Mᵀ M is a given positive definite matrix.
class Cholesky {
 public:
  // Writes a row of the matrix, from its first column to the diagonal.
  using RowReader = std::function<void(uint32_t row, std::span<float> out)>;

  // The size is whole panels. No squared pivot comes out below `least_pivot`, whatever rounding
  // does.
  Cholesky(uint32_t size, const RowReader& read_row, float least_pivot, uint32_t threads);

  float at(uint32_t row, uint32_t column) const { return *entry(row, column); }

  // Replaces each lane b of a panel with the x for which Mᵀ M x = b.
  void solve(FloatMatrix& panel) const;

 private:
  const float* entry(uint32_t row, uint32_t column) const {
    return &panels_[column / kPanelLanes][row - column / kPanelLanes * kPanelLanes]
                   [column % kPanelLanes];
  }
  void factor_diagonal(uint32_t first, float least_pivot);
  void substitute_back(uint32_t first, float* rows) const;

  uint32_t size_;
  std::vector<FloatMatrix> panels_;  // Each has 64 columns, from the diagonal's block down.
};

}  // namespace thimble::convert
