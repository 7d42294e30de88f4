// NEON without dot products: ARMv8.0 and ARMv7.
//
// One instruction multiplies eight bytes and adds them to 16-bit sums. So a Partial keeps a sum for
// each byte of a tile, and a lane's four meet only when it is widened.
#pragma once

#define THIMBLE_SET neon
#include "kernels/neon/common.h"

namespace thimble::kernels::neon {

// How many tokens, or rows of queries, share one load of a tile. A Partial takes eight registers
// and a total four. ARMv8 has 32, and ARMv7 has 16.
#if defined(__aarch64__)
constexpr uint32_t kUnpackedTokens = 2;
constexpr uint32_t kPackedTokens = 2;
constexpr uint32_t kInt8Tokens = 4;
constexpr uint32_t kFloatTokens = 4;
constexpr uint32_t kQueryRows = 3;
#else
constexpr uint32_t kUnpackedTokens = 1;
constexpr uint32_t kPackedTokens = 1;
constexpr uint32_t kInt8Tokens = 1;
constexpr uint32_t kFloatTokens = 2;
constexpr uint32_t kQueryRows = 1;
#define THIMBLE_ONE_STREAM  // The totals of three would take twelve registers.
#endif

// The 16-bit sums of a part's first two lanes, and of its last two.
struct ByteSums {
  int16x8_t low, high;
};
using Partial = Lanes<ByteSums>;

// The multiplies are written out, because with the intrinsics g++ 12 copies halves of registers.
#if defined(__aarch64__)
using Quad = int8x16_t;
THIMBLE_INLINE Quad load_quad(const void* address) {
  return vreinterpretq_s8_u32(vdupq_n_u32(load_word(address)));
}
#define THIMBLE_MULTIPLY(op) "s" op " %0.8h, %2.8b, %3.8b\n\ts" op "2 %1.8h, %2.16b, %3.16b"

THIMBLE_INLINE int16x8_t add_neighbours(ByteSums sums) { return vpaddq_s16(sums.low, sums.high); }
#else
using Quad = int8x8_t;
THIMBLE_INLINE Quad load_quad(const void* address) {
  return vreinterpret_s8_u32(vdup_n_u32(load_word(address)));
}
#define THIMBLE_MULTIPLY(op) "v" op ".s8 %q0, %e2, %P3\n\tv" op ".s8 %q1, %f2, %P3"

THIMBLE_INLINE int16x8_t add_neighbours(ByteSums sums) {
  int16x8_t pairs;
  asm("vpadd.i16 %e0, %e1, %f1\n\tvpadd.i16 %f0, %e2, %f2"
      : "=&w"(pairs)
      : "w"(sums.low), "w"(sums.high));
  return pairs;
}
#endif

// Makes the compiler forget what it knows of a value, at no cost.
THIMBLE_INLINE void obscure(Quad& quad) { asm volatile("" : "+w"(quad)); }

THIMBLE_INLINE ByteSums products(WordPart bytes, Quad quad) {
  int16x8_t low, high;
  asm(THIMBLE_MULTIPLY("mull") : "=&w"(low), "=w"(high) : "w"(bytes), "w"(quad));
  return {low, high};
}

THIMBLE_INLINE ByteSums add_products(ByteSums sums, WordPart bytes, Quad quad) {
  auto [low, high] = sums;
  asm(THIMBLE_MULTIPLY("mlal") : "+&w"(low), "+w"(high) : "w"(bytes), "w"(quad));
  return {low, high};
}
#undef THIMBLE_MULTIPLY

THIMBLE_INLINE Partial products(Words tile, Quad quad) {
  return each([quad](WordPart bytes) { return products(bytes, quad); }, tile);
}

THIMBLE_INLINE Partial add_products(const Partial& sum, Words tile, Quad quad) {
  return each([quad](ByteSums sums, WordPart bytes) { return add_products(sums, bytes, quad); },
              sum, tile);
}

// Two neighbours are a "half" of kernels/steps.h, so their sum still fits 16 bits.
THIMBLE_INLINE Ints widen(const Partial& sum) {
  return each([](ByteSums sums) -> IntPart { return vpaddlq_s16(add_neighbours(sums)); }, sum);
}

// ---- int4 weights ----

THIMBLE_INLINE Words weight_nibbles(Words tile, bool high) {
  return each(
      [high](WordPart part) {
        const auto bytes = reinterpret_cast<uint8x16_t>(part);
        return words(high ? bytes >> 4 : bytes & 15);
      },
      tile);
}

// Sub-scales are there times 16. A zero term is a sub-scale times a zero point.
THIMBLE_INLINE UnitScales load_unit_scales(const uint8_t* first_group,
                                           const uint8_t* second_group) {
  const auto eight = [](const uint8_t* rows) {
    return words(vmull_u8(vld1_u8(rows), vld1_u8(rows + kStripRows)));
  };
  return {
      {widen_bytes(first_group) << 4, widen_bytes(second_group) << 4},
      {eight(first_group), eight(first_group + 8), eight(second_group), eight(second_group + 8)}};
}

THIMBLE_INLINE Partial first_nibble_products(Words tile, Quad quad, const UnitScales& /*scales*/,
                                             const InputUnit& /*input*/, uint32_t /*half*/) {
  return products(tile, quad);
}
THIMBLE_INLINE Partial add_nibble_products(const Partial& sum, Words tile, Quad quad) {
  return add_products(sum, tile, quad);
}

// The asm keeps it in its place. Left alone, g++ scales both halves last, and spills the first.
THIMBLE_INLINE Words add_scaled(Words total, const Partial& sum, Words sub_scales) {
  const auto add = [](WordPart part, WordPart sums, WordPart scales) {
    part += sums * scales;
    asm volatile("" : "+w"(part));
    return part;
  };
  return each(add, total, as<Words>(widen(sum)), sub_scales);
}

THIMBLE_INLINE Words remove_zero_points(Words total, Words zero_terms, const InputUnit& input) {
  THIMBLE_UNROLL
  for (uint32_t half = 0; half < 2; ++half) {
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < kParts; ++i) {
      total.parts[i] = words(vmlsl_s16(ints_of(total.parts[i]), zero_terms_of(zero_terms, half, i),
                                       load_half_sum(input, half)));
    }
  }
  return total;
}

// ---- int8 weights ----

THIMBLE_INLINE Words add_int8_products(Words total, Words tile, Quad quad) {
  const auto add = [quad](WordPart part, WordPart bytes) {
    return words(vpadalq_s16(ints_of(part), add_neighbours(products(bytes, quad))));
  };
  return each(add, total, tile);
}

// ---- Attention ----

THIMBLE_INLINE Partial start_key_products(const QueryHeader& /*query*/) { return {}; }
THIMBLE_INLINE Partial add_key_products(const Partial& sum, Words keys, Quad query) {
  return add_products(sum, signed_keys(keys), query);
}
THIMBLE_INLINE Partial add_value_products(const Partial& sum, Words values, Quad weights) {
  return add_products(sum, values, weights);
}

}  // namespace thimble::kernels::neon

#if !defined(__aarch64__)
#include "kernels/neon/armv7.h"
#endif
