// Float arithmetic that several of a set's kernels share.
#pragma once

#include THIMBLE_PRIMITIVES

namespace thimble::kernels::THIMBLE_SET {

THIMBLE_INLINE Floats load_halves(const Half* halves) { return load_halves(halves, halves + 8); }

THIMBLE_INLINE Floats horner(const std::array<float, 5>& polynomial, Floats x) {
  Floats value = splat(polynomial[0]);
  THIMBLE_UNROLL
  for (size_t i = 1; i < polynomial.size(); ++i) value = value * x + polynomial[i];
  return value;
}

THIMBLE_INLINE Floats powers_of_two(Floats x) {
  const Floats biased = x + kRoundingBias;
  Floats power = horner(kExp2Polynomial, x - (biased - kRoundingBias));
  power = as<Floats>(as<Words>(power) + (as<Words>(biased) << 23U));
  return each([](auto... parts) { return zero_where_less(parts...); }, x, splat(kSmallestExponent),
              power);
}

// The stages of a Hadamard transform that stay within a register. A lane takes its partner plus
// itself, or its partner minus itself.
template <uint32_t kStride = 1>
THIMBLE_INLINE FloatPart butterflies_within(FloatPart part) {
  if constexpr (kStride == kPartLanes) {
    return part;
  } else {
    constexpr WordPart kSigns = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return WordPart{((kIndex & kStride) != 0 ? 0x80000000U : 0U)...};
    }
    (std::make_index_sequence<kPartLanes>{});
    const auto signed_self = reinterpret_cast<FloatPart>(reinterpret_cast<WordPart>(part) ^ kSigns);
    return butterflies_within<kStride * 2>(plus(swap_lanes<kStride>(part), signed_self));
  }
}

// The Hadamard transform of a block, without its factor.
template <uint32_t kVectors>
THIMBLE_INLINE void butterflies(Floats (&block)[kVectors]) {
  constexpr uint32_t kCount = kVectors * kParts;
  THIMBLE_UNROLL
  for (Floats& vector : block)
    vector = each([](FloatPart x) { return butterflies_within(x); }, vector);
  THIMBLE_UNROLL
  for (uint32_t stride = 1; stride < kCount; stride *= 2) {
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      if ((i & stride) != 0) continue;
      FloatPart& a = block[i / kParts].parts[i % kParts];
      FloatPart& b = block[(i + stride) / kParts].parts[(i + stride) % kParts];
      const FloatPart sum = plus(a, b);
      b = minus(a, b);
      a = sum;
    }
  }
}

// What the steps of a key or a query depend on. `count` is a multiple of 16.
struct Extent {
  float largest;
  float half_squares;
};

THIMBLE_INLINE Extent extent_of(const float* values, uint32_t count) {
  Ints largest{};
  Floats squares{};
  for (uint32_t i = 0; i < count; i += kLanes) {
    const auto x = load<Floats>(values + i);
    largest = max(largest, magnitude_bits(x));
    squares = squares + x * x;
  }
  return {largest_of(largest), larger_half(squares)};
}

// Our own requests do best just ahead of the loads. On Zen 3, 2 KiB ahead was a tenth slower.
constexpr size_t kStreamAheadBytes = 640;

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

THIMBLE_INLINE Floats over_one_plus_power(Floats value, Floats exponent) {
  return value / (powers_of_two(min(exponent, splat(kLargestExponent))) + 1.0F);
}

// Combines a strip's products for one token into the output.
THIMBLE_INLINE void emit(const Matrix& matrix, uint32_t strip, uint32_t token, Floats product,
                         const Output& output) {
  float* out = output.values + token * output.stride + size_t{strip} * kStripRows;
  const uint32_t rows = matrix.rows - strip * kStripRows;
  if (output.bias != nullptr)
    product = product + load_some(output.bias + size_t{strip} * kStripRows, rows);
  if (output.combine == Combine::add) {
    product = load_some(out, rows) + product;
  } else if (output.combine != Combine::store) {
    const bool gated = output.combine == Combine::swiglu;
    const Floats x = gated ? load_some(out, rows) : product;
    const Floats slope = gated                             ? splat(-kLog2E)
                         : output.combine == Combine::gelu ? x * x * kGeluCubic + kGeluLinear
                                                           : horner(kErfGeluPolynomial, x * x);
    product = over_one_plus_power(gated ? x * product : x, x * slope);
  }
  store_some(out, rows, product);
}

}  // namespace thimble::kernels::THIMBLE_SET
