// Float arithmetic that several of a set's kernels share.
#pragma once

#include THIMBLE_PRIMITIVES

namespace thimble::kernels::THIMBLE_SET {

#ifndef THIMBLE_OWN_LOAD_HALVES
THIMBLE_INLINE Floats load_halves(const Half* halves) { return load_halves(halves, halves + 8); }
#endif

template <size_t kTerms>
THIMBLE_INLINE Floats horner(const std::array<float, kTerms>& polynomial, Floats x) {
  Floats value = splat(polynomial[0]);
  THIMBLE_UNROLL
  for (size_t i = 1; i < kTerms; ++i) value = value * x + polynomial[i];
  return value;
}

template <const auto& kPolynomial = kExp2Polynomial>
THIMBLE_INLINE Floats powers_of_two(Floats x) {
  const Floats biased = x + kRoundingBias;
  Floats power = horner(kPolynomial, x - (biased - kRoundingBias));
  power = as<Floats>(as<Words>(power) + (as<Words>(biased) << 23U));
  return each([](auto... parts) { return zero_where_less(parts...); }, x, splat(kSmallestExponent),
              power);
}

THIMBLE_INLINE Floats over_one_plus_power(Floats value, Floats exponent) {
  return value / (powers_of_two(min(exponent, splat(kLargestExponent))) + 1.0F);
}

THIMBLE_INLINE Floats combined(Combine how, Floats before, Floats product) {
  if (how == Combine::store) return product;
  if (how == Combine::add) return before + product;
  if (how == Combine::multiply) return before * product;
  const Floats x = how < Combine::gelu ? before : product;
  const Floats slope = how <= Combine::swiglu     ? splat(-kLog2E)
                       : how == Combine::erf_gelu ? horner(kErfGeluPolynomial, x * x)
                                                  : x * x * kGeluCubic + kGeluLinear;
  const bool times_gate = how == Combine::swiglu || how == Combine::geglu;
  return over_one_plus_power(times_gate ? x * product : product, x * slope);
}

// weight_step, for each lane.
THIMBLE_INLINE Floats weight_steps(Floats largest, Floats half_sums) {
  return max(max(largest * (1 / kLargestCode), half_sums * (1 / kWeightHalfSum)),
             splat(kSmallestStep));
}

// Two vectors hold runs of kRun lanes. Folds each run to half its length, and returns all the runs
// in order. So many reductions share their shuffles.
template <uint32_t kRun, class Part, class Operation>
THIMBLE_INLINE Lanes<Part> fold_both(Lanes<Part> a, Lanes<Part> b, Operation operation) {
  const auto part = [&](uint32_t i) { return i < kParts ? a.parts[i] : b.parts[i - kParts]; };
  constexpr uint32_t kHalf = kRun / 2;
  Lanes<Part> folded;
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kParts; ++i) {
    if constexpr (kHalf >= kPartLanes) {
      constexpr uint32_t kHalfParts = kHalf / kPartLanes;
      const uint32_t first = i + i / kHalfParts * kHalfParts;
      folded.parts[i] = operation(part(first), part(first + kHalfParts));
    } else {
      folded.parts[i] = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
        const Part x = part(2 * i);
        const Part y = part(2 * i + 1);
        return operation(__builtin_shufflevector(x, y, (kLane + kLane / kHalf * kHalf)...),
                         __builtin_shufflevector(x, y, (kLane + (kLane / kHalf + 1) * kHalf)...));
      }
      (std::make_index_sequence<kPartLanes>{});
    }
  }
  return folded;
}

// a + b, or a - b in the lanes where `signs` has its top bit set.
THIMBLE_INLINE FloatPart plus_signed(auto a, auto b, WordPart signs) {
  return plus(a, reinterpret_cast<FloatPart>(reinterpret_cast<WordPart>(b) ^ signs));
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
    return butterflies_within<kStride * 2>(plus_signed(swap_lanes<kStride>(part), part, kSigns));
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

}  // namespace thimble::kernels::THIMBLE_SET
