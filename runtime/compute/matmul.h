#pragma once

#include <cstdint>
#include <initializer_list>

#include "arena/arena.h"
#include "format/linear.h"
#include "format/model_file.h"
#include "runtime/compute/engine.h"

namespace thimble {

using kernels::Combine;

// The largest input that a Matmul will be given.
struct MatmulLimits {
  // This many tokens may be multiplied by that matrix.
  void add(const ModelFile& model, uint32_t matrix_index, uint32_t most_tokens);

  uint32_t tokens = 0;
  uint32_t columns = 0;
  uint64_t units = 0;    // For integer matrices...
  uint64_t floats = 0;   // ...and for the others.
  bool bounded = false;  // Inputs of int8 matrices give up a little precision for speed.
};

// Computes the linear layers of every model, on every thread.
class Matmul {
 public:
  // A linear layer, and what becomes of its result.
  struct Target {
    const Linear& linear;
    Rows out;
    Combine combine = Combine::store;
  };

  // With this many tokens each, threads divide the tokens rather than the weights. Each then reads
  // all the weights, but activations never cross from one core's cache to another's.
  static constexpr uint32_t kLeastGroupTokens = 24;

  Matmul(Arena& arena, Engine& engine, const ModelFile& model, const MatmulLimits& limits);

  // One that works beside this one, in the part of its buffers that tokens from `first_token` on
  // would take. Every matrix must have been planned for as many tokens.
  Matmul beside(Engine& engine, uint32_t first_token) const;

  static uint64_t workspace_bytes(const MatmulLimits& limits, uint32_t hidden_size);
  uint64_t least_lane_bytes(uint32_t tokens) const;  // For a thread that has that many to itself.

  // At most three layers share the input, which is transformed once, as the first of them says.
  // Layers of equal size may share an output too: each part of it is then combined in order.
  void apply(Operation operation, Rows rows, uint32_t tokens,
             std::initializer_list<Target> targets);

  // Adds the result for one row of activations to just the outputs listed.
  void add_to_outputs(const Linear& linear, const float* row, std::span<const uint32_t> outputs,
                      float* out);

  Engine& engine() const { return *engine_; }
  const ModelFile& model() const { return model_; }

 private:
  struct Job;
  uint32_t groups_for(uint32_t tokens) const;
  void multiply_few(const Job& job);
  void multiply_many(const Job& job);

  Engine* engine_;
  const ModelFile& model_;
  kernels::Input buffers_;
  uint32_t most_units_;
  uint32_t most_floats_;
  Operation last_operation_ = Operation::head;

  // For each operation, the rows of the matrix that followed it last time.
  std::array<uint32_t, kOperationNames.size()> rows_after_{};
};

}  // namespace thimble
