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
#endif

using Quad = int8x16_t;
struct Partial {
  int16x8_t low[kParts];   // Each part's first two lanes,
  int16x8_t high[kParts];  // and its last two.
};

THIMBLE_INLINE Quad load_quad(const void* address) {
  return vreinterpretq_s8_u32(vdupq_n_u32(load_word(address)));
}

// Makes the compiler forget what it knows of a value, at no cost.
THIMBLE_INLINE void obscure(Quad& quad) { asm volatile("" : "+w"(quad)); }

THIMBLE_INLINE int16x8_t add_neighbours(int16x8_t low, int16x8_t high) {
#if defined(__aarch64__)
  return vpaddq_s16(low, high);
#else
  return vcombine_s16(vpadd_s16(vget_low_s16(low), vget_high_s16(low)),
                      vpadd_s16(vget_low_s16(high), vget_high_s16(high)));
#endif
}

THIMBLE_INLINE Partial products(Words tile, Quad quad) {
  Partial sum;
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    sum.low[i] = vmull_s8(vget_low_s8(bytes_of(tile.parts[i])), vget_low_s8(quad));
    sum.high[i] = vmull_s8(vget_high_s8(bytes_of(tile.parts[i])), vget_high_s8(quad));
  }
  return sum;
}

THIMBLE_INLINE Partial add_products(Partial sum, Words tile, Quad quad) {
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    sum.low[i] = vmlal_s8(sum.low[i], vget_low_s8(bytes_of(tile.parts[i])), vget_low_s8(quad));
    sum.high[i] = vmlal_s8(sum.high[i], vget_high_s8(bytes_of(tile.parts[i])), vget_high_s8(quad));
  }
  return sum;
}

// Two neighbours are a "half" of kernels/steps.h, so their sum still fits 16 bits.
THIMBLE_INLINE Ints widen(const Partial& sum) {
  Ints total;
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    total.parts[i] = vpaddlq_s16(add_neighbours(sum.low[i], sum.high[i]));
  }
  return total;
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

THIMBLE_INLINE Words add_scaled(Words total, const Partial& sum, Words sub_scales) {
  return total + as<Words>(widen(sum)) * sub_scales;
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
  const Partial sum = products(tile, quad);
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    total.parts[i] =
        words(vpadalq_s16(ints_of(total.parts[i]), add_neighbours(sum.low[i], sum.high[i])));
  }
  return total;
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
