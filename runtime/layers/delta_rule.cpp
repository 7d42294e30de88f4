#include "runtime/layers/delta_rule.h"

#include <algorithm>

#include "runtime/layers/convolution.h"
#include "runtime/layers/residual.h"

namespace thimble {
namespace {

// A head's state is read once for this many tokens. A sequence's drafts fit in one such run.
constexpr uint32_t kRunTokens = 32;

// The rows lie far apart, where no hardware prefetcher looks.
constexpr uint32_t kFetchAheadTokens = 2;

constexpr float kUnitLengthEpsilon = 1e-6F;

// A token's query, key and value, side by side.
uint32_t run_stride(const DeltaRuleLayer& layer) {
  return row_stride(2 * layer.key_size + layer.value_size);
}

// One sequence's tokens in one layer. Its state has each value head's matrix, and then the
// convolution's past.
struct DeltaPass {
  const kernels::KernelSet& kernels;
  DeltaRuleLayer layer;
  float* state;
  Rows projections;
  Rows out;  // It holds the gates. With none, only the state is wanted.
  uint32_t tokens;
  uint32_t kept_tokens;

  uint32_t group() const { return layer.value_heads / layer.key_heads; }
  float* state_of(uint32_t value_head) const {
    return state +
           size_t{value_head} * kernels::delta_state_floats(layer.key_size, layer.value_size);
  }
  ConvolutionWindow window(uint32_t first_channel, uint32_t channels) const {
    return {layer.convolution, state_of(layer.value_heads), projections, first_channel, channels};
  }
  ConvolutionWindow queries(uint32_t head) const {
    return window(head * layer.key_size, layer.key_size);
  }
  ConvolutionWindow keys(uint32_t head) const { return queries(layer.key_heads + head); }
  ConvolutionWindow values(uint32_t head) const {
    return window(2 * layer.key_columns() + head * layer.value_size, layer.value_size);
  }

  void activate(const ConvolutionWindow& inputs, uint32_t first, uint32_t end, Rows rows) const;
  void set_length(Rows rows, uint32_t count, float length) const;
  void run_value_head(uint32_t head, uint32_t first, uint32_t end, Rows rows) const;
  void run_key_head(uint32_t head, float* workspace) const;
};

// rows = silu(convolution), for these tokens.
void DeltaPass::activate(const ConvolutionWindow& inputs, uint32_t first, uint32_t end,
                         Rows rows) const {
  for (uint32_t token = first; token < end; ++token) {
    if (token + kFetchAheadTokens < tokens)
      fetch(inputs.input(token + kFetchAheadTokens), inputs.channels());
    float* row = rows[token - first];
    inputs.convolve(kernels, token, row);
    kernels.combine(Combine::glu, row, row, row, inputs.channels());
  }
}

// Each factor ends a long chain. They all come first, so that the chains overlap.
void DeltaPass::set_length(Rows rows, uint32_t count, float length) const {
  std::array<float, kRunTokens> factors;  // NOLINT(*-member-init): written before read.
  for (uint32_t row = 0; row < count; ++row) {
    const float squares = kernels.dot(rows[row], rows[row], layer.key_size);
    factors[row] = kernels::norm_factor(squares, 1, kUnitLengthEpsilon) * length;
  }
  for (uint32_t row = 0; row < count; ++row)
    kernels.rescale(rows[row], layer.key_size, factors[row], nullptr);
}

// `rows` has the queries and keys of these tokens, and the kernel's workspace follows it.
void DeltaPass::run_value_head(uint32_t head, uint32_t first, uint32_t end, Rows rows) const {
  const Rows results = rows.from_column(2 * layer.key_size);
  activate(values(head), first, end, results);

  std::array<float, kRunTokens> decays;  // NOLINT(*-member-init): written before read.
  std::array<float, kRunTokens> betas;   // NOLINT(*-member-init): likewise.
  for (uint32_t token = first; token < end; ++token) {
    const float* rates = projections[token] + layer.convolution.channels + head;
    const float step = kernels::log2_one_plus_power(rates[layer.value_heads] * kernels::kLog2E);
    decays[token - first] = kernels::power_of_two(layer.decay_rates[head] * step);
    betas[token - first] = kernels::sigmoid(rates[0]);
  }
  kernels.delta_rule({.key_size = layer.key_size,
                      .value_size = layer.value_size,
                      .tokens = end - first,
                      .kept_tokens = std::min(kept_tokens, end) - first,
                      .queries = rows.values,
                      .keys = rows.values + layer.key_size,
                      .values = results.values,
                      .stride = rows.stride,
                      .decays = decays.data(),
                      .betas = betas.data()},
                     state_of(head), rows[kRunTokens]);

  for (uint32_t token = first; token < end && out.values != nullptr; ++token) {
    const Rows gates = out.from_column(head * layer.value_size);
    if (token + kFetchAheadTokens < end)
      fetch<true>(gates[token + kFetchAheadTokens], layer.value_size);
    float* result = results[token - first];
    rms_norm(kernels, result, layer.value_size, layer.qkv.input.epsilon, nullptr);
    kernels.combine(Combine::swiglu, gates[token], result, gates[token], layer.value_size);
  }
}

void DeltaPass::run_key_head(uint32_t head, float* workspace) const {
  const Rows rows{workspace, run_stride(layer)};
  const Rows key_rows = rows.from_column(layer.key_size);
  // The odd run comes first, so that the drafts are all in the last.
  for (uint32_t first = 0, end = (tokens - 1) % kRunTokens + 1; first < tokens;
       first = end, end += kRunTokens) {
    activate(queries(head), first, end, rows);
    activate(keys(head), first, end, key_rows);
    set_length(rows, end - first, 1 / __builtin_sqrtf(static_cast<float>(layer.key_size)));
    set_length(key_rows, end - first, 1);
    for (uint32_t i = 0; i < group(); ++i) run_value_head(head * group() + i, first, end, rows);
  }
  queries(head).advance(kept_tokens);
  keys(head).advance(kept_tokens);
  for (uint32_t i = 0; i < group(); ++i) values(head * group() + i).advance(kept_tokens);
}

// All of it is one job, since a key head and its value heads need nothing from the others.
void run_heads(Engine& engine, const DeltaPass& pass) {
  THIMBLE_ASSERT(pass.tokens - pass.kept_tokens < kRunTokens);
  const Timed timed(engine.profile, Operation::attention);
  const DeltaRuleLayer& layer = pass.layer;
  const uint64_t cells = uint64_t{layer.value_columns()} * layer.key_size;
  if (engine.profile.enabled) {
    engine.profile[Operation::attention].bytes += cells * sizeof(float);
    engine.profile[Operation::attention].multiply_adds += cells * pass.tokens * 3;
  }
  engine.share(layer.key_heads, lane_bytes(layer), [pass](uint32_t head, uint8_t* workspace) {
    pass.run_key_head(head, reinterpret_cast<float*>(workspace));
  });
}

}  // namespace

uint32_t lane_bytes(const DeltaRuleLayer& layer) {
  return (kRunTokens * run_stride(layer) + kernels::delta_workspace_floats(layer.key_size)) *
         uint32_t{sizeof(float)};
}

void project(Matmul& matmul, const DeltaRuleLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows) {
  matmul.apply(Operation::qkv, x, tokens,
               {{layer.qkv, rows.projections},
                {layer.gate, rows.out},
                {layer.rates, rows.projections.from_column(layer.convolution.channels)}});
}

void mix(Engine& engine, const DeltaRuleLayer& layer, const Batch& batch, const MixerRows& rows) {
  batch.for_each_sequence([&](const Sequence& sequence, uint32_t first_row, uint32_t tokens) {
    run_heads(engine, {engine.kernels, layer, sequence.state->recurrent(rows.layer),
                       rows.projections.from_row(first_row), rows.out.from_row(first_row), tokens,
                       tokens - sequence.drafts});
  });
}

void accept(Engine& engine, const DeltaRuleLayer& layer, float* state, Rows projections,
            uint32_t tokens) {
  run_heads(engine, {engine.kernels, layer, state, projections, {}, tokens, tokens});
}

}  // namespace thimble
