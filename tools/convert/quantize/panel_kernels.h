// The converter's two inner loops, on panels of 64 lanes. They are compiled for each width of
// vector. Every lane is computed alone and in a fixed order, so all widths give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace thimble::convert {

// A panel is rows of this many floats, with no gaps, aligned as a FloatMatrix is.
constexpr uint32_t kPanelLanes = 64;

// Factor (row, step) is at values[row * row_stride + step * step_stride].
struct Factors {
  const float* values;
  size_t row_stride;
  size_t step_stride;
};

// A sub-scale and a zero point for each lane.
struct alignas(64) Grid {
  float sub_scales[kPanelLanes];
  float zero_points[kPanelLanes];
};

// One block of columns that is being rounded. Its panels have a row for each column.
struct BlockPanels {
  uint32_t columns;  // A multiple of 4.
  float least_code;
  float most_code;
  const float* costs;
  const float* feedback;  // columns × columns, below the diagonal. Null without calibration.
  const float* weights;
  const float* targets;
  float* codes;
  float* errors;
};

struct PanelKernels {
  // out[row] -= the sum over steps of factor (row, step) * panel[step]
  void (*subtract_products)(Factors factors, uint32_t rows, const float* panel, uint32_t steps,
                            float* out);

  // Rounds the block, and fills in its codes and errors. Lanes that cost less than `least_costs`
  // lower it, and copy their grid to `best`.
  void (*try_grid)(const BlockPanels& block, const Grid& grid, float* least_costs, Grid& best);
};

extern const PanelKernels kBaselinePanelKernels;
extern const PanelKernels kAvx2PanelKernels;
extern const PanelKernels kAvx512PanelKernels;

}  // namespace thimble::convert
