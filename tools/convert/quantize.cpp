#include "tools/convert/quantize.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "kernels/numerics.h"

namespace thimble::convert {
namespace {

constexpr float kLargestInt4 = 15;
constexpr float kLargestInt8 = 127;
constexpr float kLargestZeroPoint = 255;

// How far each end of a group's range may be pulled in, in steps of its grid.
constexpr std::array kClips = {0.0F, 0.25F, 0.5F, 0.75F};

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

}  // namespace

QuantizedStrip quantize(const Strip& weights, const MatrixShape& shape) {
  QuantizedStrip out = {Lanes::Zero(), Strip(shape.groups()), Strip(shape.groups()),
                        Strip(weights.size())};
  if (shape.type == WeightType::int8) {
    const Range range(weights);
    out.row_scales = range.high.max(-range.low) / kLargestInt8;
    for (size_t column = 0; column < weights.size(); ++column) {
      out.codes[column] = round_within(weights[column] / out.row_scales.max(kLeastScale),
                                       -kLargestInt8, kLargestInt8);
    }
    return out;
  }

  const auto group_of = [&](uint32_t group) {
    const size_t first = size_t{group} * shape.group_columns;
    return std::span(weights).subspan(
        first, std::min<size_t>(shape.group_columns, weights.size() - first));
  };
  for (uint32_t group = 0; group < shape.groups(); ++group) {
    const Range range(group_of(group));
    out.row_scales = out.row_scales.max((range.high - range.low) / (kLargestInt4 * kMaxSubScale));
  }
  const Lanes row_scales = out.row_scales.max(kLeastScale);
  for (uint32_t group = 0; group < shape.groups(); ++group) {
    const Range range(group_of(group));
    const Lanes full_step = (range.high - range.low) / kLargestInt4;
    Lanes best = Lanes::Constant(std::numeric_limits<float>::infinity());
    Lanes& sub_scale = out.sub_scales[group] = Lanes::Ones();
    Lanes& zero_point = out.zero_points[group] = Lanes::Zero();
    for (const float below : kClips) {
      for (const float above : kClips) {
        const Lanes low = range.low + below * full_step;
        const Lanes high = range.high - above * full_step;
        const Lanes sub = round_within((high - low) / (kLargestInt4 * row_scales), 1, kMaxSubScale);
        const Lanes inverse = (sub * row_scales).inverse();
        const Lanes zero = round_within(-low * inverse * kZeroPointSteps, 0, kLargestZeroPoint);
        Lanes loss = Lanes::Zero();
        for (const Lanes& column : group_of(group)) {
          const Lanes exact = column * inverse + zero / kZeroPointSteps;
          loss += (exact - round_within(exact, 0, kLargestInt4)).square();
        }
        loss *= sub.square();
        sub_scale = (loss < best).select(sub, sub_scale);
        zero_point = (loss < best).select(zero, zero_point);
        best = best.min(loss);
      }
    }
    size_t index = size_t{group} * shape.group_columns;
    for (const Lanes& column : group_of(group)) {
      out.codes[index++] = round_within(
          column / (sub_scale * row_scales) + zero_point / kZeroPointSteps, 0, kLargestInt4);
    }
  }
  return out;
}

}  // namespace thimble::convert
