// The reference kernels: plain loops that define the bits which every other set must give.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/kernels.h"
#include "kernels/steps.h"

namespace thimble::kernels::scalar {

#include "kernels/functions.inc"

// A float sum in the order that a vector unit takes it.
class LaneSum {
 public:
  void add(uint32_t index, float value) { lanes_[index % lanes_.size()] += value; }

  float total() const {
    const std::array<float, 4> four = fold();
    return (four[0] + four[2]) + (four[1] + four[3]);
  }

  // See "half" in kernels/steps.h.
  float larger_half() const {
    const std::array<float, 4> four = fold();
    return larger(four[0] + four[1], four[2] + four[3]);
  }

 private:
  std::array<float, 4> fold() const {
    std::array<float, 4> four{};
    for (size_t i = 0; i < four.size(); ++i) {
      four[i] = (lanes_[i] + lanes_[i + 8]) + (lanes_[i + 4] + lanes_[i + 12]);
    }
    return four;
  }

  std::array<float, 16> lanes_{};
};

// Compared as integers, where a NaN is larger than any number.
inline float largest_magnitude(const float* values, uint32_t count) {
  uint32_t largest = 0;
  for (uint32_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<uint32_t>(values[i]) & 0x7FFFFFFFU);
  }
  return std::bit_cast<float>(largest);
}

inline float larger_half_squares(const float* values, uint32_t count) {
  LaneSum squares;
  for (uint32_t i = 0; i < count; ++i) squares.add(i, values[i] * values[i]);
  return squares.larger_half();
}

inline float combined(Combine how, float before, float product) {
  if (how == Combine::store) return product;
  if (how == Combine::add) return before + product;
  if (how == Combine::multiply) return before * product;
  const float x = how < Combine::gelu ? before : product;
  const float slope = how <= Combine::swiglu     ? -kLog2E
                      : how == Combine::erf_gelu ? horner(kErfGeluPolynomial, x * x)
                                                 : x * x * kGeluCubic + kGeluLinear;
  const bool times_gate = how == Combine::swiglu || how == Combine::geglu;
  return over_one_plus_power(times_gate ? x * product : product, x * slope);
}

// The Hadamard transform without its factor.
void butterflies(float* values, uint32_t count, uint32_t block);

// An integer value as an int8 code, whichever precision stores it.
int32_t value_code(const PageMemory& memory, const Page& page, uint32_t slot, uint32_t channel);

}  // namespace thimble::kernels::scalar
