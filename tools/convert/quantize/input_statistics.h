// What calibration learns about the input of a linear layer.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/linear.h"
#include "tools/convert/base/buffers.h"

namespace thimble::convert {

// The sum of x xᵀ over tokens, which is the Hessian of a row's squared error in the output.
class InputStatistics {
 public:
  // If `centred`, x is taken about its mean. Without `has_hessian` only the diagonal is kept, which
  // is enough for smoothing scales and needs far fewer tokens.
  InputStatistics(uint32_t columns, bool centred, bool has_hessian, uint32_t error_columns = 0);

  // `inputs` has a row for each token. Those far longer than most of them are scaled down. With
  // `error_columns`, a row of `errors` is what the matrix's output lacks for that token.
  void add(FloatMatrix inputs, uint32_t threads, FloatMatrix errors = {});

  // Call it after the last add().
  void finish(uint32_t threads);

  bool has_hessian() const { return sums_.rows > 0; }
  const std::vector<float>& means() const { return means_; }  // Empty unless it is centred.
  float square(uint32_t channel) const { return squares_[channel]; }

  // The Hessian of the input as an integer matrix sees it: divided by the smoothing scales, padded,
  // and after the Hadamard transform.
  FloatMatrix hessian(std::span<const float> scales) const;

  // Adds the change that best makes up for the errors, by ridge regression. Without any, nothing.
  void correct(FloatMatrix& weights, uint32_t threads) const;

  // For each row of `weights`. It needs the Hessian of a centred input.
  std::vector<double> output_variances(const FloatMatrix& weights) const;

 private:
  void centre(FloatMatrix& inputs);
  void add_pending(uint32_t threads);

  double tokens_ = 0;
  std::vector<float> means_;
  std::vector<float> squares_;
  FloatMatrix sums_;  // The upper triangle, and beside it the sums of x errorᵀ.
  FloatMatrix
      pending_;  // Not yet in the sums: a row for each channel, and a column for each token.
  uint32_t pending_tokens_ = 0;
};

void apply_transform(const InputTransform& transform, std::span<float> row);

}  // namespace thimble::convert
