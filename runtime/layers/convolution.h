// A causal depthwise convolution over one sequence's next tokens.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "format/layers.h"
#include "format/model_file.h"
#include "kernels/kernels.h"
#include "runtime/compute/rows.h"

namespace thimble {

// Some of its channels. Different threads may work on different ones.
class ConvolutionWindow {
 public:
  // `past` has the taps - 1 rows before `inputs`, oldest first.
  ConvolutionWindow(const Convolution& convolution, float* past, Rows inputs,
                    uint32_t first_channel, uint32_t channels)
      : past_{past + first_channel, convolution.channels},
        inputs_(inputs.from_column(first_channel)),
        weights_(convolution.weights + first_channel),
        bias_(convolution.bias != nullptr ? convolution.bias + first_channel : nullptr),
        past_rows_(convolution.taps - 1),
        channels_(channels) {}

  uint32_t channels() const { return channels_; }
  const float* input(uint32_t token) const { return inputs_[token]; }

  void convolve(const kernels::KernelSet& kernels, uint32_t token, float* out) const {
    std::array<const float*, kMaxTaps> rows;  // NOLINT(*-member-init): as many as read.
    for (uint32_t tap = 0; tap <= past_rows_; ++tap) rows[tap] = row(token + tap);
    kernels.convolve({rows.data(), past_rows_ + 1}, weights_, past_.stride, bias_, out, channels_);
  }

  // Moves the past on by the first so many tokens. Nothing can be convolved after that.
  void advance(uint32_t tokens) const {
    for (uint32_t index = 0; index < past_rows_ && tokens > 0; ++index)
      std::copy_n(row(tokens + index), channels_, past_[index]);
  }

 private:
  const float* row(uint32_t index) const {
    return index < past_rows_ ? past_[index] : inputs_[index - past_rows_];
  }

  Rows past_;
  Rows inputs_;
  const float* weights_;
  const float* bias_;
  uint32_t past_rows_;
  uint32_t channels_;
};

}  // namespace thimble
