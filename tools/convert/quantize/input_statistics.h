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
  struct Kind {
    bool centred = false;  // x is taken about its mean.
    // Without one only the diagonal is kept, which is enough for smoothing scales and needs far
    // fewer tokens.
    bool has_hessian = false;
    bool has_sink = false;  // Each add() is one sequence, which starts with an attention sink.
    uint32_t error_columns = 0;
  };

  InputStatistics(uint32_t columns, Kind kind);

  // `inputs` has a row for each token. Those far longer than most of them are scaled down. With
  // `error_columns`, a row of `errors` is what the matrix's output lacks for that token.
  void add(FloatMatrix inputs, uint32_t threads, FloatMatrix errors = {});

  // Call it after the last add().
  void finish(uint32_t threads);

  bool has_hessian() const { return sums_.rows > 0; }
  const std::vector<float>& means() const { return means_; }  // Empty unless it is centred.
  double columns_per_token() const { return static_cast<double>(squares_.size()) / tokens_; }
  float square(uint32_t channel) const { return squares_[channel]; }

  // The Hessian of the input as an integer matrix sees it: divided by the smoothing scales, padded,
  // and after the Hadamard transform. Its diagonal has a mean of 1, but for what a sink adds.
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
  std::vector<float> sink_;  // The sum of the first tokens, each as long as a usual one.
  uint32_t sequences_ = 0;
  FloatMatrix sums_;  // The upper triangle, and beside it the sums of x errorᵀ.
  FloatMatrix
      pending_;  // Not yet in the sums: a row for each channel, and a column for each token.
  uint32_t pending_tokens_ = 0;
};

void apply_transform(const InputTransform& transform, std::span<float> row);

}  // namespace thimble::convert
