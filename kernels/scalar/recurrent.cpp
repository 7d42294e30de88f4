#include "kernels/scalar/scalar.h"

namespace thimble::kernels::scalar {
namespace {

// One token and one value column, whose state has a float in each row of its strip.
float delta_step(const DeltaRun& run, uint32_t token, float value, float* state) {
  const float* query = run.queries + token * run.stride;
  const float* key = run.keys + token * run.stride;
  const float decay = run.decays[token];
  float recalled = 0;
  for (size_t i = 0; i < run.key_size; ++i) recalled += state[i * kDeltaStripColumns] * key[i];
  const float delta = (value - recalled * decay) * run.betas[token];
  float out = 0;
  for (size_t i = 0; i < run.key_size; ++i) {
    float& cell = state[i * kDeltaStripColumns];
    cell = cell * decay + delta * key[i];
    out += cell * query[i];
  }
  return out;
}

}  // namespace

void convolve(std::span<const float* const> inputs, const float* weights, size_t stride,
              const float* bias, float* out, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i) {
    float sum = bias != nullptr ? bias[i] : 0.0F;
    for (size_t tap = 0; tap < inputs.size(); ++tap)
      sum += inputs[tap][i] * weights[tap * stride + i];
    out[i] = sum;
  }
}

void delta_rule(const DeltaRun& run, float* state, float* workspace) {
  const size_t strip_floats = size_t{run.key_size} * kDeltaStripColumns;
  for (uint32_t first = 0; first < run.value_size; first += kDeltaStripColumns) {
    float* strip = state + first / kDeltaStripColumns * strip_floats;
    for (uint32_t token = 0; token < run.tokens; ++token) {
      if (token == run.kept_tokens) {
        std::copy_n(strip, strip_floats, workspace);
        strip = workspace;
      }
      float* values = run.values + token * run.stride + first;
      for (uint32_t lane = 0; lane < kDeltaStripColumns; ++lane) {
        const bool padding = first + lane >= run.value_size;
        const float out = delta_step(run, token, padding ? 0.0F : values[lane], strip + lane);
        if (!padding) values[lane] = out;
      }
    }
  }
}

}  // namespace thimble::kernels::scalar
