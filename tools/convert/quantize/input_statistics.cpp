#include "tools/convert/quantize/input_statistics.h"

#include <algorithm>
#include <cmath>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/parallel.h"
#include "tools/convert/quantize/algebra.h"
#include "tools/convert/quantize/cholesky.h"
#include "tools/convert/quantize/integer_products.h"

namespace thimble::convert {
namespace {

// The activations of a first token, or of a register, are huge. Left out, nothing protects the
// weights that make them; left as they are, they drown every other token.
constexpr float kLargestNormOverMedian = 10;
constexpr float kLargestNormBesideSink = 3;  // A sink has its own term, so this can be tighter.

constexpr float kLargestErrorOverMedian = 3;

// Tokens are summed this many at a time, since each time passes over all of the sums. It is no
// power of two, at which the rows would all share a few lines of the cache.
constexpr uint32_t kPendingTokens = 33 * kUnitColumns;

// The ridge, as a share of the diagonal, if there are as many tokens as columns.
constexpr double kRidge = 12;

float sum_of_squares(std::span<const float> row) {
  const float sum =
      fastest_kernels().dot(row.data(), row.data(), static_cast<uint32_t>(row.size()));
  if (!std::isfinite(sum)) fail("the model's activations overflow; the checkpoint is damaged");
  return sum;
}

struct Norms {
  explicit Norms(const FloatMatrix& rows) : each(rows.rows) {
    for (uint32_t token = 0; token < rows.rows; ++token)
      each[token] = std::sqrt(sum_of_squares(rows[token]));
    std::vector<float> sorted = each;
    std::ranges::sort(sorted);
    median = sorted[sorted.size() > 2 ? sorted.size() / 2 : 0];  // Of two, one may be a sink.
  }

  // For each row, the factor that keeps its norm within so many times the median.
  std::vector<float> capping_factors(float most_over_median) const {
    std::vector<float> factors = each;
    const float cap = most_over_median * median;
    for (float& norm : factors) norm = norm <= cap ? 1 : cap / norm;
    return factors;
  }

  std::vector<float> each;
  float median = 0;
};

void scale_rows(FloatMatrix& rows, const std::vector<float>& factors) {
  for (uint32_t token = 0; token < rows.rows; ++token) {
    if (factors[token] == 1) continue;
    for (float& value : rows[token]) value *= factors[token];
  }
}

// Its side is whole units. With `only_upper`, the upper triangle stays and is mirrored below.
void transpose_in_place(FloatMatrix& square, bool only_upper) {
  constexpr uint32_t kSide = kUnitColumns;
  FloatMatrix kept(kSide, kSide);
  for (uint32_t top = 0; top < square.rows; top += kSide) {
    for (uint32_t left = top; left < square.rows; left += kSide) {
      transpose(&square[top][left], square.columns, kSide, kSide, kept.values.data(), kSide);
      if (!only_upper && left != top)
        transpose(&square[left][top], square.columns, kSide, kSide, &square[top][left],
                  square.columns);
      for (uint32_t row = 0; row < kSide; ++row)
        std::copy_n(kept[row].data(), only_upper && left == top ? row : kSide,
                    &square[left + row][top]);
    }
  }
}

void transform_rows(FloatMatrix& matrix) {
  for (uint32_t row = 0; row < matrix.rows; ++row) {
    fastest_kernels().hadamard(matrix[row].data(), matrix.columns);
  }
}

}  // namespace

InputStatistics::InputStatistics(uint32_t columns, Kind kind)
    : means_(kind.centred ? columns : 0), squares_(columns), sink_(kind.has_sink ? columns : 0) {
  if (kind.has_hessian) sums_ = FloatMatrix(columns, columns + kind.error_columns);
  if (kind.has_hessian && !kind.centred) pending_ = FloatMatrix(sums_.columns, kPendingTokens);
}

void InputStatistics::add(FloatMatrix inputs, uint32_t threads, FloatMatrix errors) {
  const Norms norms(inputs);
  ++sequences_;
  if (!sink_.empty() && norms.each[0] > 0) {
    fastest_kernels().blend(sink_.data(), 1, inputs[0].data(), norms.median / norms.each[0],
                            inputs.columns);
  }
  const std::vector<float> factors =
      norms.capping_factors(sink_.empty() ? kLargestNormOverMedian : kLargestNormBesideSink);
  scale_rows(inputs, factors);
  if (errors.rows > 0) {
    scale_rows(errors, factors);
    scale_rows(errors, Norms(errors).capping_factors(kLargestErrorOverMedian));
  }
  const uint32_t tokens = inputs.rows;
  if (!means_.empty()) centre(inputs);
  tokens_ += tokens;
  for (uint32_t token = 0; token < inputs.rows; ++token) {
    const std::span<const float> row = inputs[token];
    for (size_t channel = 0; channel < row.size(); ++channel)
      squares_[channel] += row[channel] * row[channel];
  }
  if (!has_hessian()) return;
  // An encoder's few tokens are quick enough in floats.
  if (!means_.empty()) return add_outer_products(inputs, sums_, threads);

  for (uint32_t first = 0; first < inputs.rows;) {
    const uint32_t count = std::min(inputs.rows - first, kPendingTokens - pending_tokens_);
    const auto queue = [&](const FloatMatrix& rows, uint32_t channel) {
      transpose(rows[first].data(), rows.columns, count, rows.columns,
                &pending_[channel][pending_tokens_], kPendingTokens);
    };
    queue(inputs, 0);
    if (errors.rows > 0) queue(errors, inputs.columns);
    first += count;
    pending_tokens_ += count;
    if (pending_tokens_ == kPendingTokens) add_pending(threads);
  }
}

void InputStatistics::add_pending(uint32_t threads) {
  add_channel_products(pending_, sums_, threads);
  pending_tokens_ = 0;
}

void InputStatistics::finish(uint32_t threads) {
  if (pending_tokens_ > 0) {
    FloatMatrix rest(pending_.rows, pending_tokens_);
    for (uint32_t channel = 0; channel < rest.rows; ++channel)
      std::copy_n(pending_[channel].data(), rest.columns, rest[channel].data());
    pending_ = std::move(rest);
    add_pending(threads);
  }
  pending_ = {};
}

// Chan's update, which no large mean can swamp: the rows lose their own mean, and one more row
// stands for its distance from the mean so far.
void InputStatistics::centre(FloatMatrix& inputs) {
  const std::vector<float> own_means = centre_columns(inputs);
  const double share = inputs.rows / (tokens_ + inputs.rows);
  for (uint32_t channel = 0; channel < inputs.columns; ++channel) {
    const double distance = double{own_means[channel]} - means_[channel];
    inputs.values.push_back(static_cast<float>(distance * std::sqrt(tokens_ * share)));
    means_[channel] += static_cast<float>(distance * share);
  }
  ++inputs.rows;
}

// Most heads give the sink about as much attention as all other tokens together, so an error there
// reaches every token, and never averages out. It is weighted to match.
FloatMatrix InputStatistics::hessian(std::span<const float> scales) const {
  const uint32_t columns = sums_.rows;
  const uint32_t padded = round_up(columns, kUnitColumns);
  FloatMatrix out(padded, padded);
  double trace = 0;
  for (uint32_t row = 0; row < columns; ++row)
    trace += double{sums_[row][row]} / scales[row] / scales[row];
  if (trace <= 0) return out;

  const double unit = std::sqrt(padded / trace);
  std::vector<float> factors(columns);
  const double root = std::sqrt(tokens_);
  std::vector<float> sink(columns);
  for (uint32_t column = 0; column < columns; ++column)
    factors[column] = static_cast<float>(unit / scales[column]);
  for (size_t column = 0; column < sink_.size(); ++column)
    sink[column] = static_cast<float>(sink_[column] * root / sequences_);
  for (uint32_t row = 0; row < columns; ++row) {
    for (uint32_t column = row; column < columns; ++column) {
      out[row][column] =
          (sums_[row][column] + sink[row] * sink[column]) * factors[row] * factors[column];
    }
  }
  transpose_in_place(out, /*only_upper=*/true);
  transform_rows(out);
  transpose_in_place(out, /*only_upper=*/false);
  transform_rows(out);
  return out;
}

void InputStatistics::correct(FloatMatrix& weights, uint32_t threads) const {
  const uint32_t columns = sums_.rows;
  if (sums_.columns == columns) return;
  // A louder channel gets a larger ridge, halfway to its share of the diagonal.
  double mean_root = 0;
  for (const float square : squares_) mean_root += std::sqrt(double{square}) / columns;
  const auto least_ridge =
      static_cast<float>(kRidge * columns / tokens_ * mean_root * mean_root / 2);
  if (!(least_ridge > 0)) return;  // The input was always zero.

  const uint32_t padded = round_up(columns, kPanelLanes);
  const auto read_row = [&](uint32_t row, std::span<float> out) {
    for (uint32_t column = 0; column <= row; ++column)
      out[column] = row < columns ? sums_[column][row] : 0;
    out[row] += least_ridge * (1 + std::sqrt(out[row]) / static_cast<float>(mean_root));
  };
  const Cholesky factor(padded, read_row, least_ridge, threads);
  parallel_for(threads, divide_up(weights.rows, kPanelLanes), [&](uint32_t part) {
    const uint32_t first = part * kPanelLanes;
    const uint32_t lanes = std::min(kPanelLanes, weights.rows - first);
    FloatMatrix change(padded, kPanelLanes);
    for (uint32_t column = 0; column < columns; ++column)
      std::copy_n(&sums_[column][columns + first], lanes, change[column].data());
    factor.solve(change);
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      for (uint32_t column = 0; column < columns; ++column)
        weights[first + lane][column] += change[column][lane];
    }
  });
}

std::vector<double> InputStatistics::output_variances(const FloatMatrix& weights) const {
  FloatMatrix whole = sums_;
  for (uint32_t row = 0; row < whole.rows; ++row) {
    for (uint32_t column = 0; column < row; ++column) whole[row][column] = sums_[column][row];
  }
  const FloatMatrix weighted = multiply(weights, whole, 1);
  std::vector<double> variances(weights.rows);
  for (uint32_t row = 0; row < weights.rows; ++row) {
    const float sum = fastest_kernels().dot(weighted[row].data(), weights[row].data(), whole.rows);
    variances[row] = std::max(0.0F, sum) / tokens_;
  }
  return variances;
}

void apply_transform(const InputTransform& transform, std::span<float> row) {
  const auto columns = static_cast<float>(row.size());
  const float norm =
      transform.normalize ? 1 / std::sqrt(sum_of_squares(row) / columns + transform.epsilon) : 1;
  const auto count = static_cast<uint32_t>(row.size());
  fastest_kernels().rescale(row.data(), count, norm, transform.scale);
  if (transform.offset != nullptr)
    fastest_kernels().blend(row.data(), 1, transform.offset, 1, count);
}

}  // namespace thimble::convert
