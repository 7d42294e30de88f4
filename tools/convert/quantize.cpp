#include "tools/convert/quantize.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "kernels/numerics.h"
#include "tools/convert/algebra.h"

namespace thimble::convert {
namespace {

constexpr float kLargestInt4 = 15;
constexpr float kLargestInt8 = 127;
constexpr float kLargestZeroPoint = 255;

// How far each end of a group's range may be pulled in, in steps of its grid. Much of the gain is
// luck: among many grids, one happens to pass close to the group's few weights.
constexpr std::array kQuickClips = {0.0F, 0.25F, 0.5F, 0.75F};
constexpr std::array kThoroughClips = {-0.3F, -0.12F, 0.06F, 0.24F, 0.42F, 0.6F, 0.78F, 0.96F};

// Row scales are fixed first, so they leave room for targets that errors have pushed outwards.
constexpr float kInt4Headroom = 1.2F;
constexpr float kInt8Headroom = 1.02F;

// Keeps the reciprocal of a zero row's scale finite.
constexpr float kLeastScale = 1e-30F;

Lanes round_within(const Lanes& values, float least, float most) {
  return (values.max(least).min(most) + kernels::kRoundingBias) - kernels::kRoundingBias;
}

// It always includes zero, because a zero point cannot be negative.
struct Range {
  Lanes low = Lanes::Zero();
  Lanes high = Lanes::Zero();

  explicit Range(std::span<const Lanes> columns) {
    for (const Lanes& column : columns) {
      low = low.min(column);
      high = high.max(column);
    }
  }
};

// In units of the row scale, a code stands for sub_scale * (code - zero_point / 16).
struct Grid {
  Lanes sub_scale = Lanes::Ones();
  Lanes zero_point = Lanes::Zero();
  float least_code = 0;
  float most_code = kLargestInt4;
};

Lanes choose_row_scales(std::span<const Lanes> weights, const MatrixShape& shape) {
  if (shape.type == WeightType::int8) {
    const Range range(weights);
    return range.high.max(-range.low) * (kInt8Headroom / kLargestInt8);
  }
  Lanes widest = Lanes::Zero();
  for (size_t first = 0; first < weights.size(); first += shape.group_columns) {
    const Range range(
        weights.subspan(first, std::min<size_t>(shape.group_columns, weights.size() - first)));
    widest = widest.max(range.high - range.low);
  }
  return widest * (kInt4Headroom / (kLargestInt4 * kMaxSubScale));
}

// One block of a strip, in units of the row scale.
class BlockRounder {
 public:
  // `errors` are those of the earlier blocks, in the order of the schedule.
  BlockRounder(const Block& block, const Strip& weights, const Strip& errors)
      : block_(block), codes_(block.columns.size()), errors_(block.columns.size()) {
    for (const uint32_t column : block.columns) weights_.push_back(weights[column]);
    targets_ = weights_;
    if (block.across.columns > 0) {
      add_product(block.across, block.across.rows, errors, targets_.front().data(), kStripRows,
                  kStripRows);
    }
  }

  // Returns the cost to each row, and leaves codes() and errors(). Flattening keeps the lanes in
  // registers.
  [[gnu::flatten]] Lanes round_to(const Grid& grid) {
    const Lanes inverse = grid.sub_scale.inverse();
    const Lanes zero = grid.zero_point / kZeroPointSteps;
    Lanes cost = Lanes::Zero();
    for (size_t at = 0; at < targets_.size(); ++at) {
      Lanes target = targets_[at];
      if (calibrated()) {
        const std::span<const float> factors = block_.within[at];
        for (size_t earlier = 0; earlier < at; ++earlier) {
          target += factors[earlier] * errors_[earlier];
        }
      }
      codes_[at] = round_within(target * inverse + zero, grid.least_code, grid.most_code);
      const Lanes rounded = (codes_[at] - zero) * grid.sub_scale;
      errors_[at] = weights_[at] - rounded;
      cost += block_.costs[at] * (target - rounded).square();
    }
    return cost;
  }

  // Tries whole grids, error feedback included, and keeps each row's cheapest.
  Grid search_int4() {
    const Range range(targets_);
    const Lanes full_step = (range.high - range.low) / kLargestInt4;
    const auto clips = calibrated() ? std::span<const float>(kThoroughClips) : kQuickClips;
    Grid best;
    Lanes least_cost = Lanes::Constant(std::numeric_limits<float>::infinity());
    for (const float below : clips) {
      for (const float above : clips) {
        const Lanes low = range.low + below * full_step;
        const Lanes high = range.high - above * full_step;
        Grid grid;
        grid.sub_scale = round_within((high - low) / kLargestInt4, 1, kMaxSubScale);
        grid.zero_point =
            round_within(-low / grid.sub_scale * kZeroPointSteps, 0, kLargestZeroPoint);
        const Lanes cost = round_to(grid);
        best.sub_scale = (cost < least_cost).select(grid.sub_scale, best.sub_scale);
        best.zero_point = (cost < least_cost).select(grid.zero_point, best.zero_point);
        least_cost = least_cost.min(cost);
      }
    }
    return best;
  }

  const Strip& codes() const { return codes_; }
  const Strip& errors() const { return errors_; }

 private:
  bool calibrated() const { return block_.within.rows > 0; }

  const Block& block_;
  Strip weights_;
  Strip targets_;
  Strip codes_;
  Strip errors_;
};

}  // namespace

QuantizedStrip quantize(const Strip& weights, const MatrixShape& shape, const Schedule& schedule) {
  QuantizedStrip out = {choose_row_scales(weights, shape), Strip(shape.groups()),
                        Strip(shape.groups()), Strip(weights.size())};
  Strip scaled = weights;
  for (Lanes& column : scaled) column /= out.row_scales.max(kLeastScale);

  Strip errors;
  for (const Block& block : schedule) {
    BlockRounder rounder(block, scaled, errors);
    Grid grid = {.least_code = -kLargestInt8, .most_code = kLargestInt8};
    if (shape.type == WeightType::int4) {
      grid = rounder.search_int4();
      out.sub_scales[block.index] = grid.sub_scale;
      out.zero_points[block.index] = grid.zero_point;
    }
    rounder.round_to(grid);
    for (size_t at = 0; at < block.columns.size(); ++at) {
      out.codes[block.columns[at]] = rounder.codes()[at];
    }
    errors.insert(errors.end(), rounder.errors().begin(), rounder.errors().end());
  }
  return out;
}

}  // namespace thimble::convert
