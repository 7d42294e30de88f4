// AVX-512 with VNNI, where one instruction adds a lane's four products to a 32-bit Partial.
#pragma once

#define THIMBLE_SET avx512_vnni
#include "kernels/avx512/common.h"

namespace thimble::kernels::avx512_vnni {

constexpr uint32_t kInt8Tokens = 8;

using Partial = Words;

// A quad stays in memory, for the multiply itself to broadcast.
using Quad = const std::array<int8_t, 4>*;
THIMBLE_INLINE Quad load_quad(const void* address) { return static_cast<Quad>(address); }

// Makes the compiler forget what it knows of a value, at no cost.
THIMBLE_INLINE void obscure(Quad& quad) { asm volatile("" : "+r"(quad)); }

// These are written out, because with the intrinsics g++ 12 copies each sum and broadcasts apart.
THIMBLE_INLINE Partial add_products(Partial sum, Words unsigned_bytes, Quad signed_bytes) {
  WordPart part = sum.parts[0];
  asm volatile("vpdpbusd %2%{1to16%}, %1, %0"
               : "+v"(part)
               : "v"(unsigned_bytes.parts[0]), "m"(*signed_bytes));
  return {part};
}
THIMBLE_INLINE Words add_short_products(Words total, Words a, Words b) {
  WordPart part = total.parts[0];
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(part) : "v"(a.parts[0]), "v"(b.parts[0]));
  return {part};
}

THIMBLE_INLINE Ints widen(Partial sum) { return as<Ints>(sum); }

// ---- int4 weights ----
//
// A half's sum starts at -8 times the sum of its activations, as if nibbles ran from -8 to 7. It
// then ends within 8 * 127 * 32 < 2^15, so a 16-bit multiply can scale it, at a third of the cost.

constexpr int16_t kNibbleCentre = 8;

// Sub-scales are there times 16, and zero terms negated.
THIMBLE_INLINE UnitScales load_unit_scales(const uint8_t* first_group,
                                           const uint8_t* second_group) {
  const Words terms = load_zero_terms(first_group, second_group, kNibbleCentre * kZeroPointSteps);
  return {{widen_bytes(first_group) << 4, widen_bytes(second_group) << 4},
          words(_mm512_sub_epi16(_mm512_setzero_si512(), raw(terms)))};
}

THIMBLE_INLINE Partial first_nibble_products(Words tile, Quad quad, const UnitScales& /*scales*/,
                                             const InputUnit& input, uint32_t half) {
  const Words factors = Words{} + (uint32_t{static_cast<uint16_t>(-kNibbleCentre)} << 16 * half);
  const Partial start = words(_mm512_madd_epi16(broadcast(&input.half_sums), raw(factors)));
  return add_products(start, tile, quad);
}
THIMBLE_INLINE Partial add_nibble_products(Partial sum, Words tile, Quad quad) {
  return add_products(sum, tile, quad);
}

THIMBLE_INLINE Words add_scaled(Words total, Partial sum, Words sub_scales) {
  return add_short_products(total, sum, sub_scales);
}

THIMBLE_INLINE Words remove_zero_points(Words total, Words zero_terms, const InputUnit& input) {
  return add_short_products(total, zero_terms, words(broadcast(&input.half_sums)));
}

// ---- int8 weights, which are multiplied plus 128 ----

THIMBLE_INLINE Words add_int8_products(Words total, Words tile, Quad quad) {
  return add_products(total, tile ^ 0x80808080U, quad);
}
THIMBLE_INLINE Words remove_int8_bias(Words total, const InputUnit& input) {
  return add_short_products(total, words(_mm512_set1_epi16(-128)),
                            words(broadcast(&input.half_sums)));
}

// ---- Attention ----

// Keys are stored plus 128, so the sum starts at -128 times the query's own.
THIMBLE_INLINE Partial start_key_products(const QueryHeader& query) {
  return words(_mm512_madd_epi16(broadcast(&query.half_sums), _mm512_set1_epi16(-128)));
}
THIMBLE_INLINE Partial add_key_products(Partial sum, Words keys, Quad query) {
  return add_products(sum, keys, query);
}
THIMBLE_INLINE Partial add_value_products(Partial sum, Words values, Quad weights) {
  // Here the quad is the unsigned operand, which has to be a register.
  return words(_mm512_dpbusd_epi32(raw(sum), broadcast(weights), raw(values)));
}

}  // namespace thimble::kernels::avx512_vnni
