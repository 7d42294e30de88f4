#include "tools/convert/quantize/quantize.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "kernels/numerics.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr float kLargestInt4 = 15;
constexpr float kLargestInt8 = 127;
constexpr float kLargestZeroPoint = 255;

// What an int4 search tries. Much of the gain is luck: among many grids, one happens to pass close
// to a group's few weights.
struct Search {
  // The row scale, over the one that just covers the row. Errors push later targets outwards.
  float headroom = 1;
  // A grid is moved off the middle of its group by up to this many zero points, `stride` at a time.
  int32_t most_shift = 0;
  int32_t stride = 1;
  float stretch = 0;  // Added to every sub-scale. A larger group gains by clipping more.
};

constexpr Search kQuickSearch = {.most_shift = 6, .stride = 2};
// For groups of 32, 64 and 128. A larger one has less to gain by luck, and each grid costs it more.
constexpr std::array<Search, 3> kThoroughSearches = {{
    {.headroom = 1.02F, .most_shift = 10},
    {.headroom = 1.02F, .most_shift = 8, .stretch = -0.3F},
    {.headroom = 1.02F, .most_shift = 8, .stride = 2, .stretch = -0.8F},
}};

// Added to the sub-scale that just covers a group, before it is rounded.
constexpr std::array kStretches = {-1.3F, -0.3F, 0.7F};

constexpr float kInt8Headroom = 1.02F;

// Keeps the reciprocal of a zero row's scale finite.
constexpr float kLeastScale = 1e-30F;

using PanelRow = Eigen::Array<float, kPanelLanes, 1>;
using Panel = AlignedVector<PanelRow>;

PanelRow round_within(const PanelRow& values, float least, float most) {
  return (values.max(least).min(most) + kernels::kRoundingBias) - kernels::kRoundingBias;
}

// It always includes zero, because a zero point cannot be negative.
struct Range {
  PanelRow low = PanelRow::Zero();
  PanelRow high = PanelRow::Zero();

  explicit Range(const Panel& columns) {
    for (const PanelRow& column : columns) {
      low = low.min(column);
      high = high.max(column);
    }
  }
};

// The narrow grids whose sub-scales come nearest to some. In units of the row scale, a code stands
// for sub_scale * (code - zero_point / 16).
class NarrowGrids {
 public:
  NarrowGrids(const PanelRow& sub_scales, const PanelRow& middle)
      : sub_scales_(round_within(sub_scales, 1, kMaxNarrowSubScale)),
        least_(kLargestInt4 * kSteps - (kMostNarrowLevel * kSteps / sub_scales_).floor()),
        most_((-kLeastNarrowLevel * kSteps / sub_scales_).floor()),
        centred_((kLargestInt4 / 2 - middle / sub_scales_) * kSteps) {}

  // The one that is nearest to `shift` zero points off the middle. At the largest sub-scale `least`
  // passes `most`, which is then the only narrow zero point.
  Grid shifted(int32_t shift) const {
    Grid grid;
    PanelRow::Map(grid.sub_scales) = sub_scales_;
    PanelRow::Map(grid.zero_points) = round_within(
        (centred_ + static_cast<float>(shift)).max(least_).min(most_), 0, kLargestZeroPoint);
    return grid;
  }

 private:
  static constexpr float kSteps = kZeroPointSteps;
  PanelRow sub_scales_, least_, most_, centred_;
};

// Rounds a panel's blocks in the order of their schedule, in units of the row scales.
class PanelRounder {
 public:
  PanelRounder(const Panel& weights, WeightType type, const Search& search)
      : all_weights_(weights), type_(type), search_(search), errors_(weights.size()) {}

  // Leaves codes().
  Grid round(const ColumnBlock& block) {
    const auto size = static_cast<uint32_t>(block.columns.size());
    weights_.clear();
    for (const uint32_t column : block.columns) weights_.push_back(all_weights_[column]);
    targets_ = weights_;
    codes_.resize(size);
    panel_kernels().subtract_products({block.across.values.data(), block.across.columns, 1}, size,
                                      errors_.front().data(), block.across.columns,
                                      targets_.front().data());
    const bool is_int4 = type_ == WeightType::int4;
    const BlockPanels panels = {size,
                                is_int4 ? 0 : -kLargestInt8,
                                is_int4 ? kLargestInt4 : kLargestInt8,
                                block.costs.data(),
                                block.calibrated() ? block.within.values.data() : nullptr,
                                weights_.front().data(),
                                targets_.front().data(),
                                codes_.front().data(),
                                errors_[done_].data()};
    done_ += size;

    Grid best = {};
    std::ranges::fill(best.sub_scales, 1.0F);
    alignas(Grid) PanelRow costs = PanelRow::Constant(std::numeric_limits<float>::infinity());
    const auto try_grid = [&](const Grid& grid) {
      panel_kernels().try_grid(panels, grid, costs.data(), best);
    };
    if (is_int4) for_each_grid(try_grid);
    try_grid(best);
    return best;
  }

  const Panel& codes() const { return codes_; }

 private:
  template <class Visit>
  void for_each_grid(const Visit& visit) const {
    const Range range(targets_);
    const PanelRow full_step = (range.high - range.low) / kLargestInt4;
    const PanelRow middle = (range.high + range.low) / 2;
    for (const float stretch : kStretches) {
      const NarrowGrids grids(full_step + (stretch + search_.stretch), middle);
      for (int32_t shift = -search_.most_shift; shift <= search_.most_shift;
           shift += search_.stride)
        visit(grids.shifted(shift));
    }
  }

  const Panel& all_weights_;
  WeightType type_;
  Search search_;
  Panel errors_;  // In the order of the schedule.
  uint32_t done_ = 0;
  Panel weights_, targets_, codes_;  // Of the latest block.
};

Search choose_search(const MatrixShape& shape, const Schedule& schedule) {
  if (shape.type == WeightType::int8) return {.headroom = kInt8Headroom};
  if (!schedule.front().calibrated()) return kQuickSearch;
  return kThoroughSearches[shape.group_columns / 64];
}

}  // namespace

std::vector<QuantizedStrip> quantize(std::span<const Strip> strips, const MatrixShape& shape,
                                     const Schedule& schedule) {
  const size_t columns = strips.front().size();
  Panel weights(columns, PanelRow::Zero());
  for (size_t column = 0; column < columns; ++column) {
    for (size_t strip = 0; strip < strips.size(); ++strip)
      Lanes::Map(weights[column].data() + strip * kStripRows) = strips[strip][column];
  }
  const Search search = choose_search(shape, schedule);
  static_assert(kMostNarrowLevel == kLargestInt8);
  const Range range(weights);
  const PanelRow row_scales = range.high.max(-range.low) * (search.headroom / kLargestInt8);
  for (PanelRow& column : weights) column /= row_scales.max(kLeastScale);

  std::vector<QuantizedStrip> out;
  out.reserve(strips.size());
  const auto lanes_of = [](const float* row, size_t strip) -> Lanes {
    return Lanes::Map(row + strip * kStripRows);
  };
  for (size_t strip = 0; strip < strips.size(); ++strip) {
    out.push_back({lanes_of(row_scales.data(), strip), Strip(shape.groups()), Strip(shape.groups()),
                   Strip(columns)});
  }
  PanelRounder rounder(weights, shape.type, search);
  for (const ColumnBlock& block : schedule) {
    const Grid grid = rounder.round(block);
    for (size_t strip = 0; strip < strips.size(); ++strip) {
      for (size_t at = 0; at < block.columns.size(); ++at)
        out[strip].codes[block.columns[at]] = lanes_of(rounder.codes()[at].data(), strip);
      if (shape.type != WeightType::int4) continue;
      out[strip].sub_scales[block.index] = lanes_of(grid.sub_scales, strip);
      out[strip].zero_points[block.index] = lanes_of(grid.zero_points, strip);
    }
  }
  return out;
}

}  // namespace thimble::convert
