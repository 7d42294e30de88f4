#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

template <uint32_t kBlock>
void hadamard_blocks(float* values, uint32_t count) {
  for (float* start = values; start < values + count; start += kBlock) {
    Floats block[kBlock / kLanes];
    THIMBLE_UNROLL
    for (size_t i = 0; i < kBlock / kLanes; ++i) block[i] = load<Floats>(start + i * kLanes);
    butterflies(block);
    THIMBLE_UNROLL
    for (size_t i = 0; i < kBlock / kLanes; ++i) {
      store(start + i * kLanes, block[i] * hadamard_factor(kBlock));
    }
  }
}

}  // namespace

float dot(const float* a, const float* b, uint32_t count) {
  Floats sum{};
  for (uint32_t i = 0; i < count; i += kLanes) {
    sum = sum + load_some(a + i, count - i) * load_some(b + i, count - i);
  }
  return fold(sum, kAdd);
}

float maximum(const float* values, uint32_t count) {
  Floats largest = splat(values[0]);
  for (uint32_t i = 0; i < count; i += kLanes) {
    largest = max(largest, load_some(values + i, count - i, values[0]));
  }
  return fold(largest, kLarger);
}

bool all_finite(const float* values, uint32_t count) {
  Ints largest{};
  for (uint32_t i = 0; i < count; i += kLanes) {
    largest = max(largest, magnitude_bits(load_some(values + i, count - i)));
  }
  return __builtin_isfinite(largest_of(largest)) != 0;
}

void blend(float* out, float keep, const float* values, float weight, uint32_t count) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(out + i, load<Floats>(out + i) * keep + load<Floats>(values + i) * weight);
  for (; i < count; ++i) out[i] = out[i] * keep + values[i] * weight;
}

void rescale(float* values, uint32_t count, float factor, const float* weights) {
  for (uint32_t i = 0; i < count; i += kLanes) {
    const uint32_t left = count - i;
    const Floats scales =
        weights != nullptr ? load_some(weights + i, left) * factor : splat(factor);
    store_some(values + i, left, load_some(values + i, left) * scales);
  }
}

void combine(Combine how, const float* before, const float* products, float* out, uint32_t count) {
  for (uint32_t i = 0; i < count; i += kLanes) {
    const uint32_t left = count - i;
    store_some(out + i, left,
               combined(how, load_some(before + i, left), load_some(products + i, left)));
  }
}

void soft_cap(float* values, uint32_t count, float cap) {
  const float slope = 2 * kLog2E / cap;
  for (uint32_t i = 0; i < count; i += kLanes) {
    const Floats x = load_some(values + i, count - i);
    store_some(values + i, count - i,
               over_one_plus_power(splat(-2 * cap), x * slope) + cap + x * 0.0F);
  }
}

float exponentiate(float* values, uint32_t count, float shift, float scale) {
  Floats sum{};
  uint32_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats powers = powers_of_two((load<Floats>(values + i) - shift) * scale);
    store(values + i, powers);
    sum = sum + powers;
  }
  if (const uint32_t left = count - i; left > 0) {
    store_some(values + i, left, powers_of_two((load_some(values + i, left) - shift) * scale));
    sum = sum + load_some(values + i, left);
  }
  return fold(sum, kAdd);
}

void rotate(float* head, const float* rotation, uint32_t pairs) {
  for (uint32_t i = 0; i < pairs; i += kLanes) {
    const uint32_t left = pairs - i;
    const Floats x = load_some(head + i, left);
    const Floats y = load_some(head + pairs + i, left);
    const Floats cosine = load_some(rotation + i, left);
    const Floats sine = load_some(rotation + pairs + i, left);
    store_some(head + i, left, x * cosine - y * sine);
    store_some(head + pairs + i, left, y * cosine + x * sine);
  }
}

void hadamard(float* values, uint32_t count) {
  switch (hadamard_block(count)) {
    case 64: return hadamard_blocks<64>(values, count);
    case 32: return hadamard_blocks<32>(values, count);
    default: return hadamard_blocks<16>(values, count);
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
