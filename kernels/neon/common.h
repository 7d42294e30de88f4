// What the NEON sets share, on 32 and 64 bits. Sixteen lanes are four registers.
#pragma once

#include <arm_neon.h>

#define THIMBLE_PART_LANES 4
#include "kernels/vector/parts.h"

namespace thimble::kernels::THIMBLE_SET {

// NEON's comparisons pass a NaN on, as the generic ones do with their first operand.
THIMBLE_INLINE FloatPart greater(FloatPart a, FloatPart b) { return vmaxq_f32(a, b); }
THIMBLE_INLINE FloatPart lesser(FloatPart a, FloatPart b) { return vminq_f32(a, b); }

#if !defined(__aarch64__)
// ARMv7's NEON always flushes denormals, so g++ will not use it for an operator. Under
// platform::FloatMode every unit does the same. Division goes lane by lane, which is exact.
THIMBLE_INLINE FloatPart plus(FloatPart a, FloatPart b) { return vaddq_f32(a, b); }
THIMBLE_INLINE FloatPart minus(FloatPart a, FloatPart b) { return vsubq_f32(a, b); }
THIMBLE_INLINE FloatPart times(FloatPart a, FloatPart b) { return vmulq_f32(a, b); }
THIMBLE_INLINE FloatPart converted(IntPart ints) { return vcvtq_f32_s32(ints); }
THIMBLE_INLINE FloatPart zero_where_less(FloatPart a, FloatPart b, FloatPart value) {
  return vreinterpretq_f32_u32(vbicq_u32(vreinterpretq_u32_f32(value), vcltq_f32(a, b)));
}
#endif

}  // namespace thimble::kernels::THIMBLE_SET

#include "kernels/vector/lanes.h"

namespace thimble::kernels::THIMBLE_SET {

THIMBLE_INLINE int8x16_t bytes_of(WordPart part) { return reinterpret_cast<int8x16_t>(part); }
THIMBLE_INLINE int16x8_t shorts_of(WordPart part) { return reinterpret_cast<int16x8_t>(part); }
THIMBLE_INLINE int32x4_t ints_of(WordPart part) { return reinterpret_cast<int32x4_t>(part); }
THIMBLE_INLINE WordPart words(auto part) { return reinterpret_cast<WordPart>(part); }

THIMBLE_INLINE uint32_t load_word(const void* address) {
  uint32_t word = 0;
  std::memcpy(&word, address, sizeof word);
  return word;
}

// ---- Conversions ----

// Eight halves from each address.
THIMBLE_INLINE Floats load_halves(const Half* low, const Half* high) {
  const auto four = [](const Half* halves) -> FloatPart {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves)));
  };
  return {four(low), four(low + 4), four(high), four(high + 4)};
}

THIMBLE_INLINE void store_halves(Half* out, Floats values) {
  THIMBLE_UNROLL
  for (size_t i = 0; i < kParts; ++i) {
    vst1_u16(out + i * kPartLanes, vreinterpret_u16_f16(vcvt_f16_f32(values.parts[i])));
  }
}

// The values fit in a byte.
THIMBLE_INLINE void store_codes(int8_t* out, Ints codes) {
  const auto eight = [](IntPart low, IntPart high) {
    return vmovn_s16(vcombine_s16(vmovn_s32(low), vmovn_s32(high)));
  };
  vst1q_s8(out, vcombine_s8(eight(codes.parts[0], codes.parts[1]),
                            eight(codes.parts[2], codes.parts[3])));
}

// Replaces each byte, which is below 16, by its entry in kInt4Levels.
THIMBLE_INLINE Words int4_levels(Words nibbles) {
  const int8x16_t levels = vld1q_s8(reinterpret_cast<const int8_t*>(&kInt4Levels));
  const auto look_up = [levels](WordPart part) {
#if defined(__aarch64__)
    return words(vqtbl1q_s8(levels, vreinterpretq_u8_s8(bytes_of(part))));
#else
    const int8x8x2_t table = {vget_low_s8(levels), vget_high_s8(levels)};
    return words(vcombine_s8(vtbl2_s8(table, vget_low_s8(bytes_of(part))),
                             vtbl2_s8(table, vget_high_s8(bytes_of(part)))));
#endif
  };
  return each(look_up, nibbles);
}

// Keys are stored plus 128, and NEON multiplies signed bytes as they are.
THIMBLE_INLINE Words signed_keys(Words keys) { return keys ^ 0x80808080U; }
THIMBLE_INLINE Words remove_int8_bias(Words total, const InputUnit& /*input*/) { return total; }

// ---- The scales of int4 groups ----

// Sixteen bytes, a lane each.
THIMBLE_INLINE Words widen_bytes(const uint8_t* bytes) {
  const uint16x8_t low = vmovl_u8(vld1_u8(bytes));
  const uint16x8_t high = vmovl_u8(vld1_u8(bytes + 8));
  return {vmovl_u16(vget_low_u16(low)), vmovl_u16(vget_high_u16(low)),
          vmovl_u16(vget_low_u16(high)), vmovl_u16(vget_high_u16(high))};
}

// Zero terms have 16 bits: sixteen rows for a unit's first half, then sixteen for its second. These
// are the four that go with one part.
THIMBLE_INLINE int16x4_t zero_terms_of(const Words& terms, uint32_t half, uint32_t part) {
  const int16x8_t eight = shorts_of(terms.parts[half * 2 + part / 2]);
  return part % 2 == 0 ? vget_low_s16(eight) : vget_high_s16(eight);
}

THIMBLE_INLINE int16x4_t load_half_sum(const InputUnit& input, uint32_t half) {
  return vld1_dup_s16(&input.half_sums[half]);
}

}  // namespace thimble::kernels::THIMBLE_SET
