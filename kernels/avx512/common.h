// What the two AVX-512 sets share. One register holds all sixteen lanes.
#pragma once

// g++ 12 warns about the placeholders inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define THIMBLE_OWN_LOAD_HALVES
#define THIMBLE_PART_LANES 16
#include "kernels/vector/lanes.h"

namespace thimble::kernels::THIMBLE_SET {

// How many tokens share one load of a tile. An integer token takes two of 32 registers.
constexpr uint32_t kUnpackedTokens = 8;
constexpr uint32_t kPackedTokens = 8;
constexpr uint32_t kFloatTokens = 8;
constexpr uint32_t kQueryRows = 6;

THIMBLE_INLINE __m512i raw(Words tile) { return reinterpret_cast<__m512i>(tile.parts[0]); }
THIMBLE_INLINE Words words(__m512i bits) { return {reinterpret_cast<WordPart>(bits)}; }

THIMBLE_INLINE __m128i load_16_bytes(const void* address) {
  return _mm_loadu_si128(static_cast<const __m128i*>(address));
}

THIMBLE_INLINE __m512i broadcast(const void* address) {
  int32_t bytes = 0;
  std::memcpy(&bytes, address, sizeof bytes);
  return _mm512_set1_epi32(bytes);
}

// A product with one is exact, so fusing it changes no bit.
THIMBLE_INLINE FloatPart plus_signed(FloatPart a, FloatPart b, WordPart signs) {
  return _mm512_fmadd_ps(b, reinterpret_cast<__m512>(signs | std::bit_cast<uint32_t>(1.0F)), a);
}

// ---- Conversions ----

THIMBLE_INLINE Floats load_halves(const Half* halves) {
  return {_mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(halves)))};
}

// Eight halves from each address.
THIMBLE_INLINE Floats load_halves(const Half* low, const Half* high) {
  return {_mm512_cvtph_ps(_mm256_set_m128i(load_16_bytes(high), load_16_bytes(low)))};
}

THIMBLE_INLINE void store_halves(Half* out, Floats values) {
  const __m512 exact = rounded_to_halves(values).parts[0];
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                      _mm512_maskz_cvtps_ph(0xFFFF, exact, _MM_FROUND_TO_NEAREST_INT));
}

// The values fit in a byte.
THIMBLE_INLINE void store_codes(int8_t* out, Ints codes) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm512_cvtepi32_epi8(raw(as<Words>(codes))));
}

// Replaces each byte, which is below 16, by its entry in kInt4Levels.
THIMBLE_INLINE Words int4_levels(Words nibbles) {
  const __m512i levels = _mm512_broadcast_i32x4(load_16_bytes(&kInt4Levels));
  return words(_mm512_shuffle_epi8(levels, raw(nibbles)));
}

// A tile's low or high nibbles, in the form that the products take.
THIMBLE_INLINE Words weight_nibbles(Words tile, bool high) { return plain_nibbles(tile, high); }

// ---- The scales of int4 groups ----

THIMBLE_INLINE Words widen_bytes(const uint8_t* bytes) {
  return words(_mm512_cvtepu8_epi32(load_16_bytes(bytes)));
}

}  // namespace thimble::kernels::THIMBLE_SET
