#include <limits>

#include "kernels/check/trial.h"

namespace thimble::kernels::check {
namespace {

// Below, at and above a register of each width, and a unit.
constexpr std::array<uint32_t, 17> kCounts = {1,  3,  4,  5,  7,  8,  9,   15, 16,
                                              17, 31, 32, 63, 64, 65, 128, 577};

// A way to call prepare_input: the recipe, and the forms that it writes.
struct InputCase {
  uint32_t token = 0;
  Pattern scales = Pattern::noise;
  bool normalize = false;
  bool offset = false;
  bool floats = false;
  bool units = false;
  bool bounded = false;
};
constexpr std::array<InputCase, 6> kInputCases = {{
    {.normalize = true, .units = true, .bounded = true},
    {.floats = true},
    {.token = 1, .normalize = true, .offset = true, .floats = true, .units = true},
    {.token = 1, .scales = Pattern::ones, .offset = true, .units = true},
    {.token = 2, .scales = Pattern::ones, .normalize = true, .offset = true, .floats = true},
    {.token = 2,
     .scales = Pattern::ones,
     .offset = true,
     .floats = true,
     .units = true,
     .bounded = true},
}};

void check_arithmetic(Trial& trial, uint32_t count, Pattern pattern) {
  trial.clear();
  float* a = trial.floats(count, pattern);
  float* b = trial.floats(count, pattern);
  auto* result = trial.take<float>(1);
  trial.compare("dot", [&](const KernelSet& set) { *result = set.dot(a, b, count); });
  // Adding zero hides which of several zeros was the largest.
  trial.compare("maximum", [&](const KernelSet& set) { *result = set.maximum(a, count) + 0.0F; });
  trial.compare("blend", [&](const KernelSet& set) { set.blend(b, 0.75F, a, -1.3F, count); });

  trial.compare("rescale", [&](const KernelSet& set) {
    set.rescale(b, count, 0.3F, nullptr);
    set.rescale(b, count, -1.7F, a);
  });

  const float shift = *result;
  if (count > 4) a[count / 2] = kHiddenLogit;
  trial.compare("exponentiate",
                [&](const KernelSet& set) { *result = set.exponentiate(a, count, shift, 19.7F); });

  float* head = trial.floats(2 * count, pattern);
  const float* rotation = trial.floats(2 * count, Pattern::noise);
  trial.compare("rotate", [&](const KernelSet& set) { set.rotate(head, rotation, count); });
}

void check_activation(Trial& trial, uint32_t count, Pattern pattern) {
  trial.clear();
  float* before = trial.floats(count, pattern);
  const float* products = trial.floats(count, Pattern::noise);
  auto* out = trial.take<float>(count);
  for (const Combine how : {Combine::store, Combine::add, Combine::multiply, Combine::glu,
                            Combine::swiglu, Combine::geglu, Combine::gelu, Combine::erf_gelu}) {
    trial.compare("combine",
                  [&](const KernelSet& set) { set.combine(how, before, products, out, count); });
  }
  trial.compare("soft_cap", [&](const KernelSet& set) { set.soft_cap(before, count, 30); });
}

void check_all_finite(Trial& trial, uint32_t count) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array kOddOnes = {Limits::lowest(), Limits::infinity(), -Limits::infinity(),
                                   Limits::quiet_NaN()};
  for (const float odd_one : kOddOnes) {
    trial.clear();
    float* values = trial.floats(count + 1, Pattern::noise);
    values[count] = Limits::infinity();  // Out of bounds.
    values[count - 1 - trial.random() % count / 4] = odd_one;
    auto* result = trial.take<uint8_t>(1);
    trial.compare("all_finite",
                  [&](const KernelSet& set) { *result = set.all_finite(values, count); });
  }
}

void check_prepare_input(Trial& trial, uint32_t columns, Pattern pattern, const InputCase& test) {
  constexpr uint32_t kTokens = 3;
  static_assert(kTokens <= kMostPlainTokens);  // The matmuls' cases take more.
  trial.clear();
  const uint32_t padded = round_up(columns, kUnitColumns);
  const float* row = trial.floats(columns, pattern);
  InputTransform transform{columns, trial.floats(columns, test.scales), test.normalize, 1e-5F};
  if (test.offset && pattern != Pattern::denormals)
    transform.offset = trial.floats(columns, Pattern::noise);
  Input input{kTokens};
  if (test.floats) input.floats = trial.take<float>(kTokens * columns);
  if (test.units) {
    input.units = trial.take<InputUnit>(kTokens * padded / kUnitColumns);
    input.scales = trial.take<float>(kTokens);
    if (test.bounded) input.run_starts = trial.take<RunStarts>(kTokens * padded / kUnitColumns);
  }
  auto* workspace = trial.take<float>(padded, kTileBytes);
  trial.compare("prepare_input", [&](const KernelSet& set) {
    set.prepare_input(row, transform, input, test.token, workspace);
    std::memset(workspace, 0, padded * sizeof(float));
  });
}

void check_hadamard(Trial& trial, uint32_t count, Pattern pattern) {
  trial.clear();
  float* values = trial.floats(count, pattern);
  trial.compare("hadamard", [&](const KernelSet& set) { set.hadamard(values, count); });
}

void check_sweep(Trial& trial, uint32_t tiles) {
  trial.clear();
  auto* data = trial.take<uint8_t>(tiles * kTileBytes, kTileBytes);
  for (uint32_t i = 0; i < tiles * kTileBytes; ++i) data[i] = static_cast<uint8_t>(trial.random());
  auto* parity = trial.take<uint32_t>(1);
  trial.compare("sweep_tiles",
                [&](const KernelSet& set) { *parity = set.sweep_tiles(data, tiles); });
}

// Each set does its own amount of work in a round, so all that they share is that rounds add up.
void check_spin(Trial& trial) {
  trial.clear();
  auto* adds_up = trial.take<uint8_t>(1);
  trial.compare("spin_multiply_adds", [&](const KernelSet& set) {
    const uint64_t round = set.spin_multiply_adds(1);
    *adds_up = round > 0 && set.spin_multiply_adds(5) == 5 * round;
  });
}

}  // namespace

void check_vectors(Trial& trial) {
  for (const uint32_t count : kCounts) {
    check_all_finite(trial, count);
    for (const Pattern pattern : kPatterns) {
      check_arithmetic(trial, count, pattern);
      for (const InputCase& test : kInputCases) check_prepare_input(trial, count, pattern, test);
    }
  }
  for (uint32_t count = 16; count <= kMaxLlamaChannels; count += 16) {
    for (const Pattern pattern : kPatterns) check_hadamard(trial, count, pattern);
  }
  for (uint32_t tiles = 0; tiles < 10; ++tiles) check_sweep(trial, tiles);
  check_spin(trial);
}

void check_activations(Trial& trial) {
  for (const uint32_t count : {1, 15, 16, 17, 65}) {
    for (const Pattern pattern : kPatterns) check_activation(trial, count, pattern);
  }
}

}  // namespace thimble::kernels::check
