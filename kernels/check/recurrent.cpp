#include "kernels/check/trial.h"

namespace thimble::kernels::check {
namespace {

void check_convolve(Trial& trial, uint32_t count, uint32_t taps, Pattern pattern) {
  trial.clear();
  std::array<const float*, 4> inputs{};
  for (uint32_t tap = 0; tap < taps; ++tap) inputs[tap] = trial.floats(count, pattern);
  const size_t stride = count + 3;
  const float* weights = trial.floats(taps * stride, Pattern::noise);
  const float* bias = taps % 2 != 0 ? trial.floats(count, pattern) : nullptr;
  auto* out = trial.take<float>(count);
  trial.compare("convolve", [&](const KernelSet& set) {
    set.convolve({inputs.data(), taps}, weights, stride, bias, out, count);
  });
}

// `run` has its sizes and counts.
void check_delta_rule(Trial& trial, DeltaRun run, Pattern pattern) {
  trial.clear();
  run.stride = 2 * run.key_size + run.value_size + 1;
  float* rows = trial.floats(run.tokens * run.stride, Pattern::noise);
  run.queries = rows;
  run.keys = rows + run.key_size;
  run.values = rows + 2 * run.key_size;
  for (uint32_t token = 0; token < run.tokens; ++token)
    trial.fill(run.values + token * run.stride, run.value_size, pattern);
  run.decays = trial.floats(run.tokens, Pattern::noise);
  run.betas = trial.floats(run.tokens, Pattern::noise);

  const size_t floats = delta_state_floats(run.key_size, run.value_size);
  float* state = trial.fill(trial.take<float>(floats), floats, pattern);
  const size_t workspace_floats = delta_workspace_floats(run.key_size);
  auto* workspace = trial.take<float>(workspace_floats);
  trial.compare("delta_rule", [&](const KernelSet& set) {
    set.delta_rule(run, state, workspace);
    std::memset(workspace, 0, workspace_floats * sizeof(float));
  });
}

}  // namespace

void check_recurrent(Trial& trial) {
  uint32_t turn = 0;
  for (const uint32_t count : {1, 15, 16, 17, 32, 48, 64, 83, 128}) {
    for (uint32_t taps = 1; taps <= 4; ++taps)
      check_convolve(trial, count, taps, cycle(kPatterns, turn++));
  }
  constexpr std::array<uint32_t, 3> kKeySizes = {1, 7, 32};
  for (const uint32_t value_size : {1, 16, 17, 32, 40, 64}) {
    for (uint32_t tokens = 1; tokens <= 4; ++tokens) {
      for (uint32_t kept = 0; kept <= tokens; ++kept, ++turn) {
        check_delta_rule(trial, {cycle(kKeySizes, turn), value_size, tokens, kept},
                         cycle(kPatterns, turn));
      }
    }
  }
  check_delta_rule(trial, {128, 128, 3, 2}, Pattern::noise);
}

}  // namespace thimble::kernels::check
