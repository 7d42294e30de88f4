// A slot's learned importance: the attention that it is worth, although it has had none yet.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "format/model_generated.h"
#include "kernels/kernels.h"
#include "runtime/state/kv/policy.h"

namespace thimble::kv {

// log2 of a positive number, to within 0.01. It is spelled out because libms disagree.
constexpr float rough_log2(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const float fraction = static_cast<float>(bits & 0x7FFFFFU) * 0x1p-23F;
  return static_cast<float>(static_cast<int32_t>(bits >> 23U) - 127) +
         fraction * (1.346F - 0.346F * fraction);
}

// The two inputs that are not channels. The converter fits to these same figures.
constexpr float log_novelty(float novelty) { return rough_log2(novelty + 0.01F); }
inline float log_squared_length(const kernels::KernelSet& kernels, const float* value,
                                uint32_t size) {
  return rough_log2(kernels.dot(value, value, size) + 1e-9F);
}

// Its 16th root, which is what a Tag holds. The key comes before RoPE.
inline float importance_root(const kernels::KernelSet& kernels, const schema::Importance& fit,
                             const float* key, const float* value, float novelty) {
  const uint32_t size = fit.key_weights()->size();
  const float exponent = kernels.dot(fit.key_weights()->data(), key, size) +
                         kernels.dot(fit.value_weights()->data(), value, size) +
                         fit.novelty_weight() * log_novelty(novelty) +
                         fit.length_weight() * log_squared_length(kernels, value, size) +
                         fit.bias();
  return kernels::power_of_two(std::min(0.0F, exponent) / kTextNoveltyPower);
}

}  // namespace thimble::kv
