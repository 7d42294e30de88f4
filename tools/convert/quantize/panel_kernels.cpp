// This file calls no inline function of a header. One that was left out of line would carry these
// instructions to CPUs that lack them.
#include "tools/convert/quantize/panel_kernels.h"

#include "format/tiles.h"
#include "kernels/numerics.h"

#define THIMBLE_UNROLLED _Pragma("GCC unroll 8")

namespace thimble::convert {
namespace {

// A tile is kVectors side by side, for some rows. Its sums nearly fill the registers.
#if defined(__AVX512F__)
constexpr size_t kVectorLanes = 16, kVectors = 4;
#elif defined(__AVX2__)
constexpr size_t kVectorLanes = 8, kVectors = 2;
#elif defined(__aarch64__)
constexpr size_t kVectorLanes = 4, kVectors = 4;
#else
constexpr size_t kVectorLanes = 4, kVectors = 2;
#endif
constexpr size_t kTileLanes = kVectors * kVectorLanes;
constexpr size_t kTileRows = 4;

// So much of a panel stays in the first cache while all the rows pass by.
constexpr size_t kCachedSteps = 64;

using Vector [[gnu::vector_size(kVectorLanes * sizeof(float)), gnu::may_alias]] = float;

const Vector* row_at(const float* panel, size_t row) {
  return reinterpret_cast<const Vector*>(panel + row * kPanelLanes);
}
Vector* row_at(float* panel, size_t row) {
  return reinterpret_cast<Vector*>(panel + row * kPanelLanes);
}

template <size_t kRows>
struct Sums {
  [[gnu::always_inline]] explicit Sums(const float* panel) {
    THIMBLE_UNROLLED
    for (size_t row = 0; row < kRows; ++row) {
      THIMBLE_UNROLLED
      for (size_t i = 0; i < kVectors; ++i) rows[row][i] = row_at(panel, row)[i];
    }
  }

  [[gnu::always_inline]] void subtract(Factors factors, const float* panel, size_t steps) {
    for (size_t step = 0; step < steps; ++step) {
      THIMBLE_UNROLLED
      for (size_t row = 0; row < kRows; ++row) {
        const float factor = factors.values[row * factors.row_stride + step * factors.step_stride];
        THIMBLE_UNROLLED
        for (size_t i = 0; i < kVectors; ++i) rows[row][i] -= factor * row_at(panel, step)[i];
      }
    }
  }

  Vector rows[kRows][kVectors];
};

template <size_t kRows>
void subtract_rows(Factors factors, const float* panel, size_t steps, float* out) {
  for (size_t lane = 0; lane < kPanelLanes; lane += kTileLanes) {
    Sums<kRows> sums(out + lane);
    sums.subtract(factors, panel + lane, steps);
    THIMBLE_UNROLLED
    for (size_t row = 0; row < kRows; ++row) {
      THIMBLE_UNROLLED
      for (size_t i = 0; i < kVectors; ++i) row_at(out + lane, row)[i] = sums.rows[row][i];
    }
  }
}

void subtract_products(Factors factors, uint32_t rows, const float* panel, uint32_t steps,
                       float* out) {
  for (size_t step = 0; step < steps; step += kCachedSteps) {
    const size_t count = steps - step < kCachedSteps ? steps - step : kCachedSteps;
    for (size_t row = 0; row < rows;) {
      const bool whole = row + kTileRows <= rows;
      const Factors own = {factors.values + row * factors.row_stride + step * factors.step_stride,
                           factors.row_stride, factors.step_stride};
      (whole ? subtract_rows<kTileRows> : subtract_rows<1>)(own, panel + step * kPanelLanes, count,
                                                            out + row * kPanelLanes);
      row += whole ? kTileRows : 1;
    }
  }
}

// The lanes of one tile. The block is a copy, which the stores cannot alias.
template <bool kFeedsBack>
void try_lanes(BlockPanels block, size_t lane, const Grid& grid, float* least_costs, Grid& best) {
  const Vector* sub_scales = row_at(grid.sub_scales + lane, 0);
  const Vector* zero_points = row_at(grid.zero_points + lane, 0);
  const Vector least = Vector{} + block.least_code;
  const Vector most = Vector{} + block.most_code;
  Vector inverses[kVectors];
  Vector zeros[kVectors];
  Vector costs[kVectors] = {};
  THIMBLE_UNROLLED
  for (size_t i = 0; i < kVectors; ++i) {
    inverses[i] = 1.0F / sub_scales[i];
    zeros[i] = zero_points[i] * (1.0F / kZeroPointSteps);
  }

  const size_t columns = block.columns;
  for (size_t first = 0; first < columns; first += kTileRows) {
    Sums<kTileRows> targets(block.targets + first * kPanelLanes + lane);
    if (kFeedsBack)
      targets.subtract({block.feedback + first * columns, columns, 1}, block.errors + lane, first);
    THIMBLE_UNROLLED
    for (size_t row = 0; row < kTileRows; ++row) {
      const size_t column = first + row;
      THIMBLE_UNROLLED
      for (size_t i = 0; i < kVectors; ++i) {
        const Vector target = targets.rows[row][i];
        Vector code = target * inverses[i] + zeros[i];
        code = code > least ? code : least;
        code = code < most ? code : most;
        code = (code + kernels::kRoundingBias) - kernels::kRoundingBias;
        const Vector rounded = (code - zeros[i]) * sub_scales[i];
        const Vector error = row_at(block.weights + lane, column)[i] - rounded;
        row_at(block.codes + lane, column)[i] = code;
        row_at(block.errors + lane, column)[i] = error;
        costs[i] += block.costs[column] * ((target - rounded) * (target - rounded));
        if (!kFeedsBack) continue;
        THIMBLE_UNROLLED
        for (size_t later = row + 1; later < kTileRows; ++later)
          targets.rows[later][i] -= block.feedback[(first + later) * columns + column] * error;
      }
    }
  }

  THIMBLE_UNROLLED
  for (size_t i = 0; i < kVectors; ++i) {
    const auto cheaper = costs[i] < row_at(least_costs + lane, 0)[i];
    const auto keep = [&](float* out, Vector value) {
      row_at(out + lane, 0)[i] = cheaper ? value : row_at(out + lane, 0)[i];
    };
    keep(least_costs, costs[i]);
    keep(best.sub_scales, sub_scales[i]);
    keep(best.zero_points, zero_points[i]);
  }
}

void try_grid(const BlockPanels& block, const Grid& grid, float* least_costs, Grid& best) {
  const auto run = block.feedback != nullptr ? try_lanes<true> : try_lanes<false>;
  for (size_t lane = 0; lane < kPanelLanes; lane += kTileLanes)
    run(block, lane, grid, least_costs, best);
}

}  // namespace

const PanelKernels THIMBLE_PANEL_KERNELS = {subtract_products, try_grid};

}  // namespace thimble::convert
