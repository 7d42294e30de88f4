// The scalar set defines the bits. These tests hold it against the mathematics, in double
// precision.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/kernels.h"
#include "kernels/rotation.h"
#include "kernels/steps.h"

namespace thimble::kernels {
namespace {

std::vector<float> noise(size_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(generator);
  return values;
}

std::vector<double> exact_hadamard(const std::vector<double>& values, size_t block) {
  std::vector<double> result(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < block; ++j) {
      const double sign = std::popcount(i % block & j) % 2 == 0 ? 1 : -1;
      result[i] += sign * values[i - i % block + j] / std::sqrt(block);
    }
  }
  return result;
}

double exact_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double exact_half(uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 10U & 31U);
  const double fraction = bits & 1023U;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

TEST_CASE("every half converts exactly, and every midpoint rounds to even") {
  uint32_t wrong = 0;
  for (uint32_t bits = 0; bits < 0x7C00; ++bits) {
    const auto value = static_cast<float>(exact_half(bits));
    const auto midpoint = static_cast<float>((exact_half(bits) + exact_half(bits + 1)) / 2);
    for (const uint32_t sign : {0U, 0x8000U}) {
      const float side = sign != 0 ? -1 : 1;
      wrong += std::bit_cast<uint32_t>(half_to_float(static_cast<Half>(sign | bits))) !=
               std::bit_cast<uint32_t>(side * value);
      wrong += float_to_half(side * value) != (sign | bits);
      wrong += float_to_half(side * std::nextafter(midpoint, 0.0F)) != (sign | bits);
      wrong += float_to_half(side * midpoint) != (sign | (bits + bits % 2));
      wrong += float_to_half(side * std::nextafter(midpoint, INFINITY)) != (sign | (bits + 1));
    }
  }
  for (uint32_t bits = 0x7C01; bits < 0x8000; ++bits) {
    wrong += !std::isnan(half_to_float(static_cast<Half>(bits)));
  }
  CHECK(wrong == 0);
  CHECK(half_to_float(0xFC00) == -INFINITY);
  CHECK(float_to_half(INFINITY) == 0x7C00);
  CHECK(std::isnan(half_to_float(float_to_half(NAN))));
}

TEST_CASE("powers of two are within 4e-6") {
  double worst = 0;
  for (int step = -240'000; step <= 240'000; ++step) {
    const float x = static_cast<float>(step) / 4000;
    worst = std::max(worst, std::abs(power_of_two(x) / std::exp2(double{x}) - 1));
  }
  CHECK(worst < 4e-6);
  for (int step = -4000; step <= 0; ++step) {
    const float x = static_cast<float>(step) / 997;
    REQUIRE(std::abs(power_of_two<kCoarseExp2Polynomial>(x) / std::exp2(double{x}) - 1) < 1.1e-4);
  }
  CHECK(power_of_two(0) == 1);
  CHECK(power_of_two(-60.01F) == 0);
  CHECK(power_of_two(kHiddenLogit) == 0);
}

TEST_CASE("the Hadamard transform is the matrix of that name") {
  for (const auto& [count, block] : {std::pair{48U, 16U}, {96U, 32U}, {64U, 64U}, {256U, 64U}}) {
    std::vector<float> values = noise(count, count);
    const std::vector<double> exact = exact_hadamard({values.begin(), values.end()}, block);
    scalar_set().hadamard(values.data(), count);
    for (uint32_t i = 0; i < count; ++i) CHECK(std::abs(values[i] - exact[i]) < 2e-6);
  }
}

TEST_CASE("a rotation is as accurate at any position as at the first") {
  constexpr uint32_t kPairs = 37;
  std::vector<uint64_t> turns(kPairs);
  std::generate(turns.begin(), turns.end(), std::mt19937_64(1));
  for (const uint64_t position : {0ULL, 1ULL, 4000ULL, (1ULL << 32) + 1, 1ULL << 53, 0ULL - 5}) {
    std::vector<float> rotation(2 * kPairs);
    make_rotation(turns, position, rotation.data());
    const std::vector<float> head = noise(2 * kPairs, 2);
    std::vector<float> turned = head;
    scalar_set().rotate(turned.data(), rotation.data(), kPairs);
    for (uint32_t i = 0; i < kPairs; ++i) {
      const double angle = 2 * std::numbers::pi * std::ldexp(turns[i] * position, -64);
      const double cosine = std::cos(angle);
      const double sine = std::sin(angle);
      CHECK(std::abs(rotation[i] - cosine) < 2e-7);
      CHECK(std::abs(rotation[i + kPairs] - sine) < 2e-7);
      CHECK(std::abs(turned[i] - (head[i] * cosine - head[i + kPairs] * sine)) < 2e-6);
      CHECK(std::abs(turned[i + kPairs] - (head[i + kPairs] * cosine + head[i] * sine)) < 2e-6);
    }
  }
}

// One token, normalized and scaled, in both of its forms.
struct Token {
  static constexpr uint32_t kColumns = 1100;
  static constexpr uint32_t kPadded = round_up(kColumns, kUnitColumns);

  Token() {
    std::vector<float> workspace(kPadded);
    scalar_set().prepare_input(row.data(), {kColumns, gain.data(), true, 0.5F}, input, 0,
                               workspace.data());
  }
  double dequantized(uint32_t column) const {
    return double{scale} * units[column / kUnitColumns].codes[column % kUnitColumns];
  }

  std::vector<float> row = noise(kColumns, 3);
  std::vector<float> gain = noise(kColumns, 4);
  std::vector<float> floats = std::vector<float>(kColumns);
  std::vector<InputUnit> units = std::vector<InputUnit>(kPadded / kUnitColumns);
  float scale = 0;
  Input input{1, units.data(), &scale, floats.data()};
};

TEST_CASE("an input is the normalized row, and its codes are the nearest to its transform") {
  const Token token;
  const double squares =
      std::inner_product(token.row.begin(), token.row.end(), token.row.begin(), 0.0);
  std::vector<double> exact(Token::kPadded);
  for (uint32_t i = 0; i < Token::kColumns; ++i) {
    exact[i] = token.row[i] * token.gain[i] / std::sqrt(squares / Token::kColumns + 0.5);
    CHECK(std::abs(token.floats[i] - exact[i]) < 3e-6);
  }
  exact = exact_hadamard(exact, kUnitColumns);
  double largest = 0;
  for (uint32_t i = 0; i < Token::kPadded; ++i) {
    CHECK(std::abs(token.dequantized(i) - exact[i]) < 0.5001 * token.scale);
    largest = std::max(largest, std::abs(exact[i]));
  }
  CHECK(token.scale == doctest::Approx(largest / 127));
}

// A strip of random weights, and each of them as format/tiles.h defines it.
struct Strip {
  explicit Strip(const MatrixShape& shape)
      : words(noise(shape.strip_bytes() / 4, 5)),
        matrix{shape, reinterpret_cast<uint8_t*>(words.data())} {
    auto* bytes = reinterpret_cast<uint8_t*>(words.data());
    if (shape.type == WeightType::fp16) {
      std::ranges::transform(noise(words.size() * 2, 6), reinterpret_cast<Half*>(bytes),
                             float_to_half);
    } else if (is_integer(shape.type)) {
      std::mt19937 generator(7);
      for (uint32_t i = kRowScalesBytes; i < shape.strip_bytes(); ++i) {
        bytes[i] = static_cast<uint8_t>(generator() % 255 - 127);
      }
      for (uint32_t i = 0; i < shape.groups() * kStripRows; ++i)
        bytes[shape.group_offset(i / kStripRows) + i % kStripRows] &= 127;
    }
  }

  double weight(uint32_t row, uint32_t column) const {
    const uint32_t index = column * kStripRows + row;
    if (matrix.type == WeightType::fp32) return words[index];
    if (matrix.type == WeightType::fp16) {
      return half_to_float(reinterpret_cast<const Half*>(matrix.data)[index]);
    }
    const uint8_t byte = matrix.data[matrix.code_offset(row, column)];
    if (matrix.type == WeightType::int8) return double{words[row]} * static_cast<int8_t>(byte);
    const uint8_t* group = matrix.data + matrix.group_offset(column / matrix.group_columns);
    const double code = byte >> Matrix::nibble_shift(column) & 15U;
    return double{words[row]} * group[row] * (code - group[kStripRows + row] / 16.0);
  }

  std::vector<float> words;
  Matrix matrix;
};

void check_product(WeightType type, uint32_t group_columns, Combine combine) {
  const Token token;
  const Strip strip({type, kStripRows, Token::kColumns, group_columns});
  const std::vector<float> before = noise(kStripRows, 8);
  std::vector<float> out = before;
  std::vector<uint8_t> workspace(matmul_workspace_bytes(1));
  scalar_set().multiply[static_cast<size_t>(type)](strip.matrix, {0, 1}, token.input,
                                                   {out.data(), 0, combine}, workspace.data());
  for (uint32_t row = 0; row < kStripRows; ++row) {
    double exact = 0;
    double magnitude = 1;
    for (uint32_t i = 0; i < strip.matrix.padded_columns(); ++i) {
      const double term =
          strip.weight(row, i) * (is_integer(type) ? token.dequantized(i) : token.floats[i]);
      exact += term;
      magnitude += std::abs(term);
    }
    if (combine == Combine::add) exact += before[row];
    if (combine == Combine::swiglu) exact *= before[row] / (1 + std::exp(-double{before[row]}));
    if (combine == Combine::multiply) exact *= before[row];
    if (combine == Combine::geglu) exact *= exact_gelu(before[row]);
    if (combine == Combine::erf_gelu) exact *= std::erfc(-exact / std::numbers::sqrt2) / 2;
    const bool linear = combine == Combine::store || combine == Combine::add;
    CHECK(std::abs(out[row] - exact) < (linear ? 5e-7 : 5e-6) * magnitude);
  }
}

TEST_CASE("products are those of the weights that the format defines") {
  for (const Combine combine : {Combine::store, Combine::add, Combine::multiply, Combine::swiglu,
                                Combine::geglu, Combine::erf_gelu}) {
    for (const WeightType type : {WeightType::fp32, WeightType::fp16, WeightType::int8}) {
      check_product(type, 0, combine);
    }
    for (const uint32_t group : {32, 64, 128}) check_product(WeightType::int4, group, combine);
  }
}

TEST_CASE("a sigmoid gate, a cap and softplus follow their definitions") {
  for (int step = -800; step <= 800; ++step) {
    const float x = static_cast<float>(step) / 8;
    float value = 3;
    scalar_set().combine(Combine::glu, &x, &value, &value, 1);
    CHECK(std::abs(value - 3 / (1 + std::exp(-double{x}))) < 1e-5);
    value = x;
    scalar_set().soft_cap(&value, 1, 30);
    CHECK(std::abs(value - 30 * std::tanh(x / 30.0)) < 1e-4);
    const double softplus = std::log1p(std::exp2(double{x})) / std::numbers::ln2;
    CHECK(std::abs(log2_one_plus_power(x) - softplus) < 5e-6 * softplus + 1e-17);
  }
}

TEST_CASE("a cap does not hide a logit that is not finite") {
  for (uint32_t index = 0; const KernelSet* set = supported_set(index); ++index) {
    for (float value : {INFINITY, -INFINITY, NAN}) {
      set->soft_cap(&value, 1, 30);
      CHECK(std::isnan(value));
    }
  }
}

TEST_CASE("a key and a query stay within 16 bits at the widest head") {
  // Rounding adds at most a half to each of the channels in a half.
  for (const uint32_t channels : {kMaxLlamaChannels, kMaxChannels}) {
    const double rounding = std::sqrt(channels / 2.0) / 2;
    const double query_norm = 1 / query_step(0, 1, channels);
    CHECK((kKeyHalfNorm + rounding) * (query_norm + rounding) < 32768);
  }
}

}  // namespace
}  // namespace thimble::kernels
