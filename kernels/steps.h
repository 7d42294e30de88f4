// The step between integer codes, for everything that is quantized at run time. Every kernel set
// takes its steps from here.
#pragma once

#include <array>

#include "kernels/numerics.h"
#include "kernels/page.h"

namespace thimble::kernels {

constexpr float kLargestCode = 127.0F;
constexpr float kSmallestStep = 1e-30F;

// These caps let a whole product add up in 16-bit lanes. Such a lane takes a "half": the first two,
// or the last two, of every four channels or slots. By Cauchy-Schwarz, a key and a query whose
// halves have these norms stay below 2^15, even after rounding at 256 channels.
constexpr float kKeyHalfNorm = 237.0F;
constexpr float kQueryHalfNorm = 129.0F;
constexpr float kWideQueryHalfNorm = 125.0F;  // The same at 512.
constexpr float kQueryLargestCode = 64.0F;    // Two products with a byte of 255 must not saturate.
constexpr float kWeightHalfSum = 250.0F;      // Rounding adds up to 8, and 258 * 127 < 2^15.

// A bounded input lets int8 weights do the same over a run of 16 columns. A half of it has eight
// codes, and rounding adds up to 4 to their magnitudes: 258 * 127 < 2^15. A pair's stay within 128,
// so that their products with a byte of 255 do not saturate.
constexpr float kRunHalfSum = 254.0F;

// A NaN in `a` wins, so that it reaches the logits and is reported.
constexpr float larger(float a, float b) { return a < b ? b : a; }

constexpr float input_step(float largest) {
  return larger(largest * (1 / kLargestCode), kSmallestStep);
}

// `run_sum` is the largest sum of magnitudes in a half of a run, or twice that in a pair.
constexpr float bounded_input_step(float largest, float run_sum) {
  return larger(input_step(largest), run_sum * (1 / kRunHalfSum));
}

// Rounded up, so that no code passes its cap.
constexpr Half stored_step(float step) { return float_to_half(step * (1 + 0x1p-10F) + 0x1p-24F); }

constexpr Half value_step(float largest) { return stored_step(largest * (1 / kLargestCode)); }

inline Half key_step(float largest, float half_squares) {
  return stored_step(
      larger(largest * (1 / kLargestCode), __builtin_sqrtf(half_squares) * (1 / kKeyHalfNorm)));
}

inline float query_step(float largest, float half_squares, uint32_t channels) {
  const bool wide = !kLlamaOnly && channels > kMaxLlamaChannels;
  const float per_norm = wide ? 1 / kWideQueryHalfNorm : 1 / kQueryHalfNorm;
  return larger(larger(largest * (1 / kQueryLargestCode), __builtin_sqrtf(half_squares) * per_norm),
                kSmallestStep);
}

constexpr float weight_step(float largest, float half_sum) {
  return larger(larger(largest * (1 / kLargestCode), half_sum * (1 / kWeightHalfSum)),
                kSmallestStep);
}

inline float norm_factor(float sum_of_squares, uint32_t count, float epsilon) {
  return 1 / __builtin_sqrtf(sum_of_squares / static_cast<float>(count) + epsilon);
}

// A Hadamard transform's block, and the factor that makes it orthonormal.
constexpr uint32_t hadamard_block(uint32_t count) {
  return count % 64 == 0 ? 64 : (count % 32 == 0 ? 32 : 16);
}
constexpr float hadamard_factor(uint32_t block) {
  return block == 64 ? 0.125F : (block == 32 ? 0.176776695F : 0.25F);
}

// A magnitude above this is nearer to the next positive int4 level than to `level`.
constexpr int32_t int4_threshold(uint32_t level) {
  return (kInt4Levels[level] + kInt4Levels[level + 1]) / 2;
}

}  // namespace thimble::kernels
