#include "kernels/scalar/scalar.h"

namespace thimble::kernels::scalar {
namespace {

float largest_run_sum(const float* values, uint32_t count) {
  float largest = 0;
  for (const float* run = values; run < values + count; run += kRunColumns) {
    LaneSum sum;
    for (uint32_t i = 0; i < kRunColumns; ++i) {
      sum.add(i, __builtin_fabsf(run[i]));
      largest = larger(largest, (__builtin_fabsf(run[i]) + __builtin_fabsf(run[i ^ 1U])) * 2);
    }
    largest = larger(largest, sum.larger_half());
  }
  return largest;
}

RunStarts run_starts_of(const InputUnit& unit) {
  RunStarts starts{};
  for (uint32_t i = 0; i < kUnitColumns; ++i) {
    int16_t& start = starts[i / kRunColumns][i % 4 / 2];
    start = static_cast<int16_t>(start - 128 * unit.codes[i]);
  }
  return starts;
}

}  // namespace

float dot(const float* a, const float* b, uint32_t count) {
  LaneSum sum;
  for (uint32_t i = 0; i < count; ++i) sum.add(i, a[i] * b[i]);
  return sum.total();
}

float maximum(const float* values, uint32_t count) {
  return *std::max_element(values, values + count);
}

bool all_finite(const float* values, uint32_t count) {
  return __builtin_isfinite(largest_magnitude(values, count)) != 0;
}

void blend(float* out, float keep, const float* values, float weight, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i) out[i] = out[i] * keep + values[i] * weight;
}

void rescale(float* values, uint32_t count, float factor, const float* weights) {
  for (uint32_t i = 0; i < count; ++i)
    values[i] *= weights != nullptr ? factor * weights[i] : factor;
}

void combine(Combine how, const float* before, const float* products, float* out, uint32_t count) {
  for (uint32_t i = 0; i < count; ++i) out[i] = combined(how, before[i], products[i]);
}

// The last term is zero for any finite value.
void soft_cap(float* values, uint32_t count, float cap) {
  const float slope = 2 * kLog2E / cap;
  for (uint32_t i = 0; i < count; ++i)
    values[i] = over_one_plus_power(-2 * cap, values[i] * slope) + cap + values[i] * 0.0F;
}

float exponentiate(float* values, uint32_t count, float shift, float scale) {
  LaneSum sum;
  for (uint32_t i = 0; i < count; ++i) {
    values[i] = power_of_two((values[i] - shift) * scale);
    sum.add(i, values[i]);
  }
  return sum.total();
}

void rotate(float* head, const float* rotation, uint32_t pairs) {
  for (uint32_t i = 0; i < pairs; ++i) {
    const float x = head[i];
    const float y = head[i + pairs];
    head[i] = x * rotation[i] - y * rotation[i + pairs];
    head[i + pairs] = y * rotation[i] + x * rotation[i + pairs];
  }
}

void butterflies(float* values, uint32_t count, uint32_t block) {
  for (uint32_t stride = 1; stride < block; stride *= 2) {
    for (uint32_t start = 0; start < count; start += 2 * stride) {
      for (uint32_t i = start; i < start + stride; ++i) {
        const float a = values[i];
        const float b = values[i + stride];
        values[i] = a + b;
        values[i + stride] = a - b;
      }
    }
  }
}

void hadamard(float* values, uint32_t count) {
  const uint32_t block = hadamard_block(count);
  butterflies(values, count, block);
  for (uint32_t i = 0; i < count; ++i) values[i] *= hadamard_factor(block);
}

void prepare_input(const float* row, const InputTransform& transform, const Input& input,
                   uint32_t token, float* workspace) {
  const uint32_t columns = transform.columns;
  const float norm =
      transform.normalize ? norm_factor(dot(row, row, columns), columns, transform.epsilon) : 1.0F;
  if (input.floats != nullptr) {
    float* out = input.floats + size_t{token} * columns;
    for (uint32_t i = 0; i < columns; ++i) out[i] = row[i] * transform.scale[i] * norm;
    for (uint32_t i = 0; transform.offset != nullptr && i < columns; ++i)
      out[i] += transform.offset[i];
  }
  if (input.units == nullptr) return;

  const uint32_t padded = round_up(columns, kUnitColumns);
  for (uint32_t i = 0; i < padded; ++i)
    workspace[i] = i < columns ? row[i] * transform.scale[i] : 0.0F;
  for (uint32_t i = 0; transform.offset != nullptr && i < columns; ++i)
    workspace[i] += transform.offset[i] * (1 / norm);
  butterflies(workspace, padded, kUnitColumns);

  // The norm and the transform's factor scale every code alike, so they join the step.
  const float largest = largest_magnitude(workspace, padded);
  const float step = input.run_starts != nullptr
                         ? bounded_input_step(largest, largest_run_sum(workspace, padded))
                         : input_step(largest);
  input.scales[token] = step * norm * hadamard_factor(kUnitColumns);
  const float to_code = 1 / step;
  for (uint32_t unit = 0; unit < padded / kUnitColumns; ++unit) {
    InputUnit& out = input.units[size_t{unit} * input.tokens + token];
    out.half_sums = {};
    for (uint32_t i = 0; i < kUnitColumns; ++i) {
      out.codes[i] =
          static_cast<int8_t>(round_to_int(workspace[unit * kUnitColumns + i] * to_code));
      out.half_sums[i / 32] = static_cast<int16_t>(out.half_sums[i / 32] + out.codes[i]);
    }
    if (input.run_starts != nullptr)
      input.run_starts[size_t{unit} * input.tokens + token] = run_starts_of(out);
  }
}

}  // namespace thimble::kernels::scalar
