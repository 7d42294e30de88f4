// The newer families of decoder, at the sizes of a TinyShape.
#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "tests/support/tiny_model.h"

namespace thimble::testing {

// Their layers repeat these patterns:
//
//   smollm3  RoPE, no RoPE
//   lfm2     convolution, attention
//   lfm3     convolution, sliding attention, full attention
//   gemma3   sliding, full
//   qwen3_5  delta rule, attention
//   gemma4   sliding, full with heads of twice the size. Layers after the second pair share its
//            keys and values, or those of the first if there are only two pairs. The last is full.
constexpr std::array<std::string_view, 6> kTinyFamilies = {"smollm3", "lfm2",    "lfm3",
                                                           "gemma3",  "qwen3_5", "gemma4"};

// These change a Llama's configuration and weights into those of the shape's family.
void adapt_config(const TinyShape& shape, nlohmann::json& config);
void adapt_weights(const TinyShape& shape, TinyWeights& weights);

}  // namespace thimble::testing
