#include "tools/convert/quantize/quantize.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <random>

#include "tools/convert/quantize/algebra.h"
#include "tools/convert/quantize/cholesky.h"
#include "tools/convert/quantize/input_statistics.h"

namespace thimble::convert {
namespace {

FloatMatrix random_matrix(uint32_t rows, uint32_t columns, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  FloatMatrix matrix(rows, columns);
  for (float& value : matrix.values) value = normal(random);
  return matrix;
}

// Of inputs whose neighbouring channels move together.
FloatMatrix correlated_hessian(uint32_t columns) {
  FloatMatrix hessian(columns, columns);
  for (uint32_t row = 0; row < columns; ++row) {
    for (uint32_t column = 0; column < columns; ++column) {
      hessian[row][column] = static_cast<float>(std::pow(0.9, std::abs(1.0 * row - column)) *
                                                (2 + std::sin(row)) * (2 + std::sin(column)));
    }
  }
  return hessian;
}

Bytes packed(const Strip& weights, const MatrixShape& shape, const Schedule& schedule) {
  Bytes bytes(shape.strip_bytes());
  pack_integers(quantize({&weights, 1}, shape, schedule).front(), shape, bytes.data());
  return bytes;
}

Strip errors(const Strip& weights, const MatrixShape& shape, const Schedule& schedule) {
  const Bytes bytes = packed(weights, shape, schedule);
  Strip strip = unpack_integers({shape, bytes.data()}, 0);
  for (size_t column = 0; column < strip.size(); ++column) strip[column] -= weights[column];
  return strip;
}

TEST_CASE("a round trip loses no more than its bits explain") {
  struct Case {
    WeightType type;
    uint32_t group_columns;
    float relative_error;
  };
  for (const Case& limit :
       {Case{WeightType::int8, 0, 0.008F}, Case{WeightType::int4, 32, 0.078F},
        Case{WeightType::int4, 64, 0.088F}, Case{WeightType::int4, 128, 0.097F}}) {
    for (const float size : {1e-12F, 1.0F, 1e12F}) {
      const MatrixShape shape = {limit.type, 16, 320, limit.group_columns};
      Strip weights = gather_strip(random_matrix(16, 320, 1), 0, 320);
      for (Lanes& column : weights) column *= size;
      float squares = 0;
      for (const Lanes& column : errors(weights, shape, plain_schedule(shape))) {
        squares += (column / size).square().sum();
      }
      CHECK(std::sqrt(squares / (16 * 320)) < limit.relative_error);
    }
  }
}

TEST_CASE("zero rows, constant rows and rows past the end survive") {
  FloatMatrix matrix(3, 64);
  std::ranges::fill(matrix[1], 5.0F);
  std::ranges::fill(matrix[2], -5.0F);
  for (const MatrixShape& shape :
       {MatrixShape{WeightType::int4, 3, 64, 32}, MatrixShape{WeightType::int8, 3, 64}}) {
    const Strip weights = gather_strip(matrix, 0, 64);
    for (const Lanes& column : errors(weights, shape, plain_schedule(shape))) {
      REQUIRE(column.abs().maxCoeff() < 0.05F);
      REQUIRE(column[0] == 0);
    }
    const Bytes bytes = packed(weights, shape, plain_schedule(shape));
    for (uint32_t column = 0; column < 64; ++column) {
      REQUIRE(bytes[shape.code_offset(15, column)] == 0);
    }
  }
}

TEST_CASE("error feedback beats rounding where it matters: in the output") {
  const FloatMatrix hessian = correlated_hessian(192);
  const Strip weights = gather_strip(random_matrix(16, 192, 2), 0, 192);
  for (const MatrixShape& shape :
       {MatrixShape{WeightType::int4, 16, 192, 32}, MatrixShape{WeightType::int4, 16, 192, 128},
        MatrixShape{WeightType::int8, 16, 192}}) {
    const auto output_error = [&](const Schedule& schedule) {
      const Strip error = errors(weights, shape, schedule);
      double sum = 0;
      for (uint32_t row = 0; row < 192; ++row) {
        for (uint32_t column = 0; column < 192; ++column) {
          sum += hessian[row][column] * (error[row] * error[column]).sum();
        }
      }
      return sum;
    };
    CHECK(output_error(calibrated_schedule(shape, hessian, 0.01F, 2)) <
          0.4 * output_error(plain_schedule(shape)));
  }
}

TEST_CASE("every int4 group is narrow, however lopsided its weights") {
  Strip weights = gather_strip(random_matrix(16, 192, 5), 0, 192);
  for (uint32_t column = 0; column < 64; ++column) weights[column] += column < 32 ? 4.0F : -4.0F;
  for (uint32_t column = 64; column < 96; ++column) weights[column] = column % 2 == 0 ? 9 : -9;
  const MatrixShape shape = {WeightType::int4, 16, 192, 32};
  for (const Schedule& schedule :
       {plain_schedule(shape), calibrated_schedule(shape, correlated_hessian(192), 0.01F, 1)}) {
    const QuantizedStrip strip = quantize({&weights, 1}, shape, schedule).front();
    REQUIRE(strip.sub_scales[2].maxCoeff() == kMaxNarrowSubScale);
    for (uint32_t group = 0; group < shape.groups(); ++group) {
      const Lanes lowest = -strip.sub_scales[group] * strip.zero_points[group] / kZeroPointSteps;
      CHECK(lowest.minCoeff() >= kLeastNarrowLevel);
      CHECK((lowest + 15 * strip.sub_scales[group]).maxCoeff() <= kMostNarrowLevel + 0.5F);
    }
  }
}

TEST_CASE("an input that was always zero falls back to rounding") {
  const MatrixShape shape = {WeightType::int4, 16, 64, 32};
  const Strip weights = gather_strip(random_matrix(16, 64, 3), 0, 64);
  CHECK(packed(weights, shape, calibrated_schedule(shape, FloatMatrix(64, 64), 0.01F, 1)) ==
        packed(weights, shape, plain_schedule(shape)));
}

TEST_CASE("the transform is Sylvester's, unit by unit") {
  for (const uint32_t source : {0U, 37U, 64U + 21U}) {
    Strip strip(128, Lanes::Zero());
    strip[source] = Lanes::Constant(8);
    hadamard(strip);
    for (uint32_t column = 0; column < 128; ++column) {
      const float sign = std::popcount(column & source & 63U) % 2 == 0 ? 1 : -1;
      REQUIRE(strip[column][7] == (column / 64 == source / 64 ? sign : 0));
    }
  }
}

TEST_CASE("centred statistics do not depend on how the rows come, or on a huge mean") {
  const FloatMatrix rows = random_matrix(48, 8, 6);
  InputStatistics input(8, {.centred = true, .has_hessian = true});
  for (uint32_t first = 0, count = 1; first < rows.rows; first += count, count += 15) {
    FloatMatrix some(count, 8);
    std::transform(rows[first].data(), rows[first].data() + some.values.size(), some.values.data(),
                   [](float value) { return value + 1000; });
    input.add(some, 1);
  }
  FloatMatrix centred = rows;
  const std::vector<float> means = centre_columns(centred);
  const FloatMatrix weights = random_matrix(8, 8, 7);
  const FloatMatrix outputs = multiply(weights, centred, 1);
  for (uint32_t at = 0; at < 8; ++at) {
    double squares = 0;
    for (const float value : outputs[at]) squares += value * value;
    CHECK(std::abs(input.means()[at] - 1000 - means[at]) < 1e-3);
    CHECK(input.output_variances(weights)[at] == doctest::Approx(squares / 48).epsilon(1e-3));
  }
}

TEST_CASE("a Cholesky factor rebuilds its matrix, and solves it") {
  constexpr uint32_t kSize = 3 * kPanelLanes;
  const FloatMatrix matrix = correlated_hessian(kSize);
  const auto read_row = [&](uint32_t row, std::span<float> out) {
    std::copy_n(matrix[row].data(), out.size(), out.data());
  };
  const Cholesky factor(kSize, read_row, 0, 3);
  const FloatMatrix wanted = random_matrix(kSize, kPanelLanes, 4);
  FloatMatrix solved = wanted;
  factor.solve(solved);
  const FloatMatrix reached = multiply(matrix, transposed(solved), 1);
  for (uint32_t row = 0; row < kSize; ++row) {
    const uint32_t column = row * 7 % (row + 2) % (row + 1);
    double rebuilt = 0;
    for (uint32_t at = row; at < kSize; ++at) rebuilt += factor.at(at, row) * factor.at(at, column);
    REQUIRE(std::abs(rebuilt - matrix[row][column]) < 1e-3);
    REQUIRE(std::abs(reached[row][row % kPanelLanes] - wanted[row][row % kPanelLanes]) < 1e-3);
  }
}

TEST_CASE("a Hessian from integer products agrees with plain sums, for a quiet channel too") {
  FloatMatrix rows = random_matrix(2500, 101, 4);
  for (uint32_t token = 0; token < rows.rows; ++token) rows[token][9] = rows[token][8] / 1000;
  InputStatistics input(rows.columns, {.has_hessian = true});
  input.add(rows, 3);
  input.finish(3);

  std::vector<float> scales(rows.columns, 1);
  scales[9] = 0.001F;
  FloatMatrix seen(rows.rows, 128);
  for (uint32_t token = 0; token < rows.rows; ++token) {
    std::ranges::transform(rows[token], scales, seen[token].begin(), std::divides());
    fastest_kernels().hadamard(seen[token].data(), seen.columns);
  }
  const FloatMatrix expected = multiply(transposed(seen), transposed(seen), 1);
  const FloatMatrix hessian = input.hessian(scales);
  float mean = 0;
  for (uint32_t at = 0; at < expected.rows; ++at) mean += expected[at][at] / 128;
  for (size_t at = 0; at < expected.values.size(); ++at)
    REQUIRE(std::abs(hessian.values[at] * mean - expected.values[at]) < 0.002 * rows.rows);
}

TEST_CASE("a huge sink is scaled down, even beside a single other token") {
  FloatMatrix rows(2, 4);
  rows[0][0] = 1e4F;
  rows[1][1] = 1;
  InputStatistics input(4, {.has_sink = true});
  input.add(rows, 1);
  CHECK(input.square(0) == doctest::Approx(9));
}

TEST_CASE("rounding spares an attention sink, however quiet it is") {
  const MatrixShape shape = {WeightType::int4, kStripRows, 128, 32};
  const Strip weights = gather_strip(random_matrix(kStripRows, 128, 1), 0, 128);
  FloatMatrix rows = random_matrix(512, 128, 2);
  for (float& value : rows[0]) value /= 10;
  std::vector<float> sink(rows[0].begin(), rows[0].end());
  fastest_kernels().hadamard(sink.data(), 128);
  const auto sink_error = [&](bool has_sink) {
    InputStatistics input(128, {.has_hessian = true, .has_sink = has_sink});
    input.add(rows, 1);
    input.finish(1);
    const FloatMatrix hessian = input.hessian(std::vector<float>(128, 1));
    const Strip lost = errors(weights, shape, calibrated_schedule(shape, hessian, 0.3F, 1));
    Lanes sum = Lanes::Zero();
    for (size_t column = 0; column < sink.size(); ++column) sum += lost[column] * sink[column];
    return sum.square().sum();
  };
  CHECK(sink_error(true) < sink_error(false) / 10);
}

TEST_CASE("a correction finds the weights that the errors lack, through noise and a wild token") {
  const FloatMatrix inputs = random_matrix(16000, 40, 8);
  const FloatMatrix lacking = random_matrix(70, 40, 9);
  FloatMatrix errors = multiply(inputs, lacking, 1);
  std::ranges::transform(errors.values, random_matrix(16000, 70, 10).values, errors.values.begin(),
                         std::plus());
  std::ranges::fill(errors[0], 1e5F);
  InputStatistics input(40, {.has_hessian = true, .error_columns = 70});
  input.add(inputs, 2, errors);
  input.finish(2);
  FloatMatrix weights(70, 40);
  input.correct(weights, 2);
  for (size_t at = 0; at < weights.values.size(); ++at)
    REQUIRE(std::abs(weights.values[at] - lacking.values[at]) < 0.4F);
}

TEST_CASE("every width of vector gives the same bits") {
  constexpr uint32_t kColumns = 76;
  const FloatMatrix weights = random_matrix(kColumns, kPanelLanes, 11);
  FloatMatrix factors = random_matrix(kColumns, kColumns, 12);
  for (float& factor : factors.values) factor /= 8;
  const std::vector<float> costs(kColumns, 0.7F);
  const auto results = [&](const PanelKernels& kernels) {
    std::vector<FloatMatrix> out = {weights, weights, weights, FloatMatrix(3, kPanelLanes)};
    kernels.subtract_products({factors.values.data(), 1, kColumns}, kColumns - 1,
                              weights.values.data(), kColumns, out[0].values.data());
    const BlockPanels block = {kColumns,
                               0,
                               15,
                               costs.data(),
                               factors.values.data(),
                               weights.values.data(),
                               out[0].values.data(),
                               out[1].values.data(),
                               out[2].values.data()};
    std::ranges::fill(out[3][0], 1e9F);
    Grid best = {};
    for (const float zero_point : {117.0F, 121.0F, 125.0F}) {
      Grid grid;
      std::ranges::fill(grid.sub_scales, 0.6F);
      std::ranges::fill(grid.zero_points, zero_point);
      kernels.try_grid(block, grid, out[3][0].data(), best);
    }
    std::ranges::copy(best.sub_scales, out[3][1].begin());
    std::ranges::copy(best.zero_points, out[3][2].begin());
    return out;
  };
  const std::vector<FloatMatrix> expected = results(kBaselinePanelKernels);
  CHECK(std::ranges::min(expected[3][2]) < std::ranges::max(expected[3][2]));
  for (const PanelKernels* kernels : supported_panel_kernels())
    CHECK(results(*kernels) == expected);
}

}  // namespace
}  // namespace thimble::convert
