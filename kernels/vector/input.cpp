#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

constexpr uint32_t kUnitVectors = kUnitColumns / kLanes;

// Applies the gain and the transform, and returns the largest magnitude.
float transform(const float* row, const InputRecipe& recipe, float* out) {
  Ints largest{};
  for (uint32_t first = 0; first < recipe.columns; first += kUnitColumns) {
    Floats unit[kUnitVectors];
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < kUnitVectors; ++i) {
      const uint32_t column = first + i * kLanes;
      const uint32_t left = recipe.columns - column;
      unit[i] = column < recipe.columns
                    ? load_some(row + column, left) * load_some(recipe.gain + column, left)
                    : Floats{};
    }
    butterflies(unit);
    THIMBLE_UNROLL
    for (size_t i = 0; i < kUnitVectors; ++i) {
      store(out + first + i * kLanes, unit[i]);
      largest = max(largest, magnitude_bits(unit[i]));
    }
  }
  return largest_of(largest);
}

void quantize(const float* values, float to_code, InputUnit& out) {
  THIMBLE_UNROLL
  for (size_t half = 0; half < 2; ++half) {
    const size_t first = half * 2 * kLanes;
    const Ints low = round_to_ints(load<Floats>(values + first) * to_code);
    const Ints high = round_to_ints(load<Floats>(values + first + kLanes) * to_code);
    store_codes(&out.codes[first], low);
    store_codes(&out.codes[first + kLanes], high);
    out.half_sums[half] = static_cast<int16_t>(fold(as<Words>(low) + as<Words>(high), kAdd));
  }
}

}  // namespace

void prepare_input(const float* row, const InputRecipe& recipe, const Input& input, uint32_t token,
                   float* workspace) {
  const uint32_t columns = recipe.columns;
  const float norm =
      recipe.normalize ? norm_factor(dot(row, row, columns), columns, recipe.epsilon) : 1.0F;
  if (input.floats != nullptr) {
    float* out = input.floats + size_t{token} * columns;
    for (uint32_t i = 0; i < columns; i += kLanes) {
      const uint32_t left = columns - i;
      store_some(out + i, left, load_some(row + i, left) * load_some(recipe.gain + i, left) * norm);
    }
  }
  if (input.units == nullptr) return;

  const float step = input_step(transform(row, recipe, workspace));
  input.scales[token] = step * norm * hadamard_factor(kUnitColumns);
  for (size_t unit = 0; unit * kUnitColumns < columns; ++unit) {
    quantize(workspace + unit * kUnitColumns, 1 / step, input.units[unit * input.tokens + token]);
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
