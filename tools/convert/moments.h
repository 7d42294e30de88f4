// What calibration learns about the input of a stage.
#pragma once

#include <cstdint>
#include <span>

#include "tools/convert/buffers.h"

namespace thimble::convert {

// The sum of x xᵀ over tokens. It is the Hessian of a row's squared error in the output.
class Moments {
 public:
  explicit Moments(uint32_t columns) : sums_(columns, columns) {}

  // `inputs` has a row for each token of one sequence.
  void add(FloatMatrix inputs, uint32_t threads);

  float square(uint32_t channel) const { return sums_[channel][channel]; }

  // As an integer matrix sees the input: divided by the channel scales, padded and transformed.
  FloatMatrix transformed(std::span<const float> scales) const;

 private:
  FloatMatrix sums_;  // The upper triangle.
};

// The RMS norm of each row, with its weight.
FloatMatrix normalized(FloatMatrix rows, std::span<const float> weight, float epsilon);

}  // namespace thimble::convert
