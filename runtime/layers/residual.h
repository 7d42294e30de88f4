// What is done to each token alone, between the matmuls: norms, and the residual stream's sums.
#pragma once

#include <algorithm>
#include <cstdint>

#include "format/llama_only.h"
#include "kernels/steps.h"
#include "runtime/compute/matmul.h"

namespace thimble {

// Calls body(token) for each. Threads divide them as a matmul does, so rows stay in their caches.
template <class Body>
void for_each_token(const Engine& engine, uint32_t tokens, const Body& body) {
  const uint32_t lanes = std::min(tokens / Matmul::kLeastGroupTokens, engine.workers->threads());
  if (kLlamaOnly || lanes < 2) {
    for (uint32_t token = 0; token < tokens; ++token) body(token);
    return;
  }
  engine.workers->run(lanes, [&](uint32_t lane) {
    for (uint32_t token = tokens * lane / lanes; token < tokens * (lane + 1) / lanes; ++token)
      body(token);
  });
}

// Null weights are ones.
inline void rms_norm(const kernels::KernelSet& kernels, float* values, uint32_t size, float epsilon,
                     const float* weights) {
  const float factor = kernels::norm_factor(kernels.dot(values, values, size), size, epsilon);
  kernels.rescale(values, size, factor, weights);
}

// The last linear layer of a block, and the weights of any norm after it.
struct BlockOutput {
  Linear linear;
  const float* norm;

  // The input is at the scratch's start. A result that awaits its norm follows it.
  uint32_t result_column() const { return round_up(linear.input.columns, kStripRows); }
  uint32_t scratch_columns(uint32_t hidden_size) const {
    return !kLlamaOnly && norm != nullptr ? result_column() + hidden_size : linear.input.columns;
  }
};

// x += norm(linear(scratch))
void add_output(Matmul& matmul, Operation operation, const BlockOutput& output, Rows scratch,
                Rows x, uint32_t tokens);

}  // namespace thimble
