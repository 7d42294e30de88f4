// Scalar arithmetic that is spelled out, because libraries and CPUs disagree in the last bit.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace thimble::kernels {

using Half = uint16_t;  // IEEE binary16.
constexpr float kLargestHalf = 65504.0F;

// Adding this leaves the nearest integer, ties to even, in the low bits of a float below 2^22.
constexpr float kRoundingBias = 12582912.0F;

constexpr int32_t round_to_int(float value) {
  return static_cast<int32_t>(std::bit_cast<uint32_t>(value + kRoundingBias) -
                              std::bit_cast<uint32_t>(kRoundingBias));
}

constexpr float kLog2E = 1.44269504F;

// gelu(x) = x / (1 + 2^(x * (kGeluLinear + kGeluCubic * x^2))), since (1 + tanh) / 2 is a sigmoid.
constexpr float kGeluLinear = -2 * 0.797884561F * kLog2E;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

// The defined GELU has the same form, to within 4e-6, with this polynomial in x^2: highest first.
constexpr std::array<float, 5> kErfGeluPolynomial = {-3.21037760e-6F, 8.79097715e-5F,
                                                     3.62047664e-4F, -0.105229974F, -2.30204368F};

// Powers of two below this count as zero, which keeps later products clear of denormals.
constexpr float kSmallestExponent = -60.0F;
constexpr float kLargestExponent = 60.0F;

// 2^f on [-0.5, 0.5], highest power first; the relative error is under 4e-6.
inline constexpr std::array<float, 5> kExp2Polynomial = {9.58287326e-3F, 5.59064813e-2F,
                                                         2.40240986e-1F, 6.93124187e-1F, 1.0F};

// The same to 1.1e-4, for attention's weights, whose keys and values are coarser than that.
inline constexpr std::array<float, 4> kCoarseExp2Polynomial = {5.50089512e-2F, 2.42211010e-1F,
                                                               6.93282930e-1F, 1.0F};

template <size_t kTerms>
constexpr float horner(const std::array<float, kTerms>& polynomial, float x) {
  float value = polynomial[0];
  for (size_t i = 1; i < polynomial.size(); ++i) value = value * x + polynomial[i];
  return value;
}

// 2^x for x up to kLargestExponent.
template <const auto& kPolynomial = kExp2Polynomial>
constexpr float power_of_two(float x) {
  if (x < kSmallestExponent) return 0.0F;
  const float biased = x + kRoundingBias;
  const float power = horner(kPolynomial, x - (biased - kRoundingBias));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(power) +
                              (std::bit_cast<uint32_t>(biased) << 23U));
}

constexpr float over_one_plus_power(float value, float exponent) {
  return value / (1 + power_of_two(kLargestExponent < exponent ? kLargestExponent : exponent));
}

constexpr float sigmoid(float x) { return over_one_plus_power(1, x * -kLog2E); }

// log2(1 + 2^x), which is softplus in base 2. The logarithm is the series for atanh.
constexpr float log2_one_plus_power(float x) {
  constexpr std::array<float, 6> kSeries = {1 / 11.0F, 1 / 9.0F, 1 / 7.0F,
                                            1 / 5.0F,  1 / 3.0F, 1.0F};
  const float power = power_of_two(x < 0 ? x : -x);
  const float ratio = power / (2 + power);
  return (x < 0 ? 0 : x) + 2 * kLog2E * ratio * horner(kSeries, ratio * ratio);
}

constexpr float half_to_float(Half half) {
  const uint32_t sign = (half & 0x8000U) << 16U;
  const uint32_t magnitude = half & 0x7FFFU;
  uint32_t bits = (magnitude << 13U) + ((magnitude >= 0x7C00U ? 224U : 112U) << 23U);
  if (magnitude < 0x400U) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

// Rounds to nearest, ties to even.
constexpr Half float_to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16U) & 0x8000U;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
  if (magnitude > 0x7F800000U) return static_cast<Half>(sign | 0x7E00U);
  if (magnitude >= 0x477FF000U) return static_cast<Half>(sign | 0x7C00U);
  if (magnitude < 0x38800000U) {
    return static_cast<Half>(sign | round_to_int(std::bit_cast<float>(magnitude) * 0x1p24F));
  }
  const uint32_t rounded = magnitude + 0xFFFU + ((magnitude >> 13U) & 1U);
  return static_cast<Half>(sign | ((rounded >> 13U) - (112U << 10U)));
}

}  // namespace thimble::kernels
