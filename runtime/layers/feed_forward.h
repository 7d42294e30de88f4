#pragma once

#include <cstdint>

#include "format/layers.h"
#include "runtime/layers/residual.h"

namespace thimble {

constexpr Combine gating_by(Activation activation) {
  return activation == Activation::silu ? Combine::swiglu : Combine::geglu;
}

inline uint32_t scratch_columns(const FeedForwardLayer& layer, uint32_t hidden_size) {
  return BlockOutput{layer.down, layer.output_norm}.scratch_columns(hidden_size);
}

// x += down(activation(gate(norm(x))) * up(norm(x)))
inline void add_feed_forward(Matmul& matmul, const FeedForwardLayer& layer, Rows x, uint32_t tokens,
                             Rows scratch) {
  matmul.apply(Operation::gate_up, x, tokens,
               {{layer.gate, scratch}, {layer.up, scratch, gating_by(layer.activation)}});
  add_output(matmul, Operation::down, {layer.down, layer.output_norm}, scratch, x, tokens);
}

}  // namespace thimble
