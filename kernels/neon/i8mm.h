// NEON with int8 matrix products. Prefill uses smmla, and everything else sdot.
//
// smmla multiplies two rows of eight bytes by two tokens, twice the work of an sdot. Its lanes are
// row 0 by token 0, row 0 by token 1, row 1 by token 0 and row 1 by token 1. A pair of tokens keeps
// its totals in that order until the end of a span.
#pragma once

#define THIMBLE_SET neon_i8mm
#define THIMBLE_PAIRS_TOKENS
#include "kernels/neon/dot_products.h"

namespace thimble::kernels::neon_i8mm {

constexpr uint32_t kUnpackedTokens = 2;
constexpr uint32_t kRowPairs = kStripRows / 2;
constexpr uint32_t kHalfSteps = 4;  // Of eight columns.

THIMBLE_INLINE WordPart add_matrix_product(WordPart sum, WordPart rows, WordPart tokens) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(tokens));
  return sum;
}

// The first two lanes of a and b in turn, or the last two.
THIMBLE_INLINE WordPart interleave(WordPart a, WordPart b, bool last) {
  return last ? vzip2q_u32(a, b) : vzip1q_u32(a, b);
}

// Half a unit of two tokens, eight columns to a register.
struct PairedCodes {
  THIMBLE_INLINE PairedCodes(const InputUnit& first, const InputUnit& second, uint32_t half) {
    THIMBLE_UNROLL
    for (uint32_t step = 0; step < kHalfSteps; step += 2) {
      const uint32_t column = (half * kHalfSteps + step) * 8;
      const uint64x2_t a = vreinterpretq_u64_s8(vld1q_s8(&first.codes[column]));
      const uint64x2_t b = vreinterpretq_u64_s8(vld1q_s8(&second.codes[column]));
      steps[step] = words(vzip1q_u64(a, b));
      steps[step + 1] = words(vzip2q_u64(a, b));
    }
  }

  WordPart steps[kHalfSteps];
};

// A unit's bytes, eight columns of two rows to a register. It is all that int8 weights need.
struct PairedBytes {
  THIMBLE_INLINE void fill(const auto& unit) {
    THIMBLE_UNROLL
    for (uint32_t step = 0; step < 2 * kHalfSteps; ++step) {
      const Words left = unit.tile(2 * step);
      const Words right = unit.tile(2 * step + 1);
      THIMBLE_UNROLL
      for (uint32_t pair = 0; pair < kRowPairs; ++pair) {
        rows[step][pair] = interleave(left.parts[pair / 2], right.parts[pair / 2], pair % 2 != 0);
      }
    }
  }

  THIMBLE_INLINE void add_half(const PairedCodes& codes, uint32_t half,
                               WordPart (&sums)[kRowPairs]) const {
    THIMBLE_UNROLL
    for (uint32_t step = 0; step < kHalfSteps; ++step) {
      THIMBLE_UNROLL
      for (uint32_t pair = 0; pair < kRowPairs; ++pair) {
        sums[pair] =
            add_matrix_product(sums[pair], rows[half * kHalfSteps + step][pair], codes.steps[step]);
      }
    }
  }

  THIMBLE_INLINE void add(const InputUnit& first, const InputUnit& second,
                          WordPart (&totals)[kRowPairs]) const {
    add_half({first, second, 0}, 0, totals);
    add_half({first, second, 1}, 1, totals);
  }

  WordPart rows[2 * kHalfSteps][kRowPairs];
};

// A unit of int4 weights, with each row's scales there twice.
struct PairedNibbles {
  THIMBLE_INLINE void fill(const auto& unit) {
    bytes.fill(unit);
    const UnitScales scales = unit.scales();
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < 2 * kRowPairs; ++i) {
      const uint32_t half = i / kRowPairs;
      const uint32_t pair = i % kRowPairs;
      const WordPart four = scales.sub_scales[half].parts[pair / 2];
      const int16x4_t terms = zero_terms_of(scales.zero_terms, half, pair / 2);
      sub_scales[half][pair] = interleave(four, four, pair % 2 != 0);
      zero_terms[half][pair] = pair % 2 != 0 ? vzip2_s16(terms, terms) : vzip1_s16(terms, terms);
    }
  }

  THIMBLE_INLINE void add(const InputUnit& first, const InputUnit& second,
                          WordPart (&totals)[kRowPairs]) const {
    const int16x4_t a = vreinterpret_s16_u32(vdup_n_u32(load_word(&first.half_sums)));
    const int16x4_t b = vreinterpret_s16_u32(vdup_n_u32(load_word(&second.half_sums)));
    THIMBLE_UNROLL
    for (uint32_t half = 0; half < 2; ++half) {
      const int16x4_t half_sums = half == 0 ? vtrn1_s16(a, b) : vtrn2_s16(a, b);
      WordPart sums[kRowPairs];
      THIMBLE_UNROLL
      for (uint32_t pair = 0; pair < kRowPairs; ++pair) {
        sums[pair] = words(vmull_s16(zero_terms[half][pair], half_sums));
      }
      bytes.add_half({first, second, half}, half, sums);
      THIMBLE_UNROLL
      for (uint32_t pair = 0; pair < kRowPairs; ++pair) {
        totals[pair] = add_scaled(totals[pair], sums[pair], sub_scales[half][pair]);
      }
    }
  }

  PairedBytes bytes;
  WordPart sub_scales[2][kRowPairs];
  int16x4_t zero_terms[2][kRowPairs];
};

// The totals of one token of a pair, in the usual order.
THIMBLE_INLINE Words totals_of(const WordPart (&paired)[kRowPairs], uint32_t token) {
  Words totals;
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    totals.parts[i] = token == 0 ? vuzp1q_u32(paired[2 * i], paired[2 * i + 1])
                                 : vuzp2q_u32(paired[2 * i], paired[2 * i + 1]);
  }
  return totals;
}

}  // namespace thimble::kernels::neon_i8mm
