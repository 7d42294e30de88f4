// What every matmul shares, whatever its weights: the walk over strips, and the way out for sums.
#pragma once

#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {

// How far our own requests run ahead of the loads. The longer distance is a tenth faster with
// AVX-512 on Zen 5 and Ice Lake, and a tenth slower with AVX2 on Zen 3.
constexpr size_t kStreamAheadBytes = kPartLanes == 16 ? 2048 : 640;

// Covers strips with body.operator()<n>(strip, gap), which takes n of them, `gap` apart.
template <class Body>
THIMBLE_INLINE void for_streams(StripRange strips, const Body& body) {
#ifdef THIMBLE_ONE_STREAM
  for (uint32_t i = strips.first; i < strips.end; ++i) body.template operator()<1>(i, 0);
#else
  const uint32_t gap = (strips.end - strips.first) / kStreamCount;
  for (uint32_t i = 0; i < gap; ++i) body.template operator()<kStreamCount>(strips.first + i, gap);
  static_assert(kStreamCount == 3);
  const uint32_t rest = strips.first + gap * kStreamCount;
  if (strips.end - rest == 2) body.template operator()<2>(rest, 1);
  if (strips.end - rest == 1) body.template operator()<1>(rest, 0);
#endif
}

// Outputs lie a row apart, where no hardware prefetcher looks, and often in another core's cache.
template <uint32_t kStrips>
THIMBLE_INLINE void fetch_outputs(const Output& output, uint32_t first_strip, size_t first_token,
                                  uint32_t tokens) {
  for (size_t token = first_token; token < first_token + tokens; ++token) {
    prefetch<kReadSoon, true>(output.values + token * output.stride, first_strip * sizeof(Floats),
                              kStrips);
  }
}

// Combines a strip's products for one token into the output.
THIMBLE_INLINE void emit(const Matrix& matrix, uint32_t strip, uint32_t token, Floats product,
                         const Output& output) {
  float* out = output.values + token * output.stride + size_t{strip} * kStripRows;
  const uint32_t rows = matrix.rows - strip * kStripRows;
  if (output.bias != nullptr)
    product = product + load_some(output.bias + size_t{strip} * kStripRows, rows);
  if (output.combine != Combine::store)
    product = combined(output.combine, load_some(out, rows), product);
  store_some(out, rows, product);
}

}  // namespace thimble::kernels::THIMBLE_SET
