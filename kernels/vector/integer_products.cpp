// Products of int4 and int8 matrices, a span of a strip at a time.
//
// A few tokens are bound by memory, and take the nibbles apart in registers as they stream past.
// Many tokens are bound by the multipliers, so the span is unpacked once, into L1, for all of them.
#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

constexpr uint32_t kUnitQuads = kUnitColumns / 4;
constexpr uint32_t kMostPackedTokens = 2 * kPackedTokens;
constexpr size_t kPrefetchBytes = 2048;

// One span of one strip.
struct Span {
  const Matrix& matrix;
  const uint8_t* data;  // The strip's.
  uint32_t first_unit;
  uint32_t end_unit;
};

// A unit of int4 weights where the model has it.
class PackedUnit {
 public:
  THIMBLE_INLINE PackedUnit(const uint8_t* tiles, const uint8_t* first_group,
                            const uint8_t* second_group)
      : tiles_(tiles), first_group_(first_group), second_group_(second_group) {}

  THIMBLE_INLINE Words nibbles(size_t quad) const {
    const auto tile = load<Words>(tiles_ + quad / 2 * kTileBytes);
    return (quad % 2 == 0 ? tile : tile >> 4) & 0x0F0F0F0FU;
  }
  THIMBLE_INLINE UnitScales scales() const { return load_unit_scales(first_group_, second_group_); }

 private:
  const uint8_t* tiles_;
  const uint8_t* first_group_;
  const uint8_t* second_group_;
};

class PackedInt4 {
 public:
  THIMBLE_INLINE explicit PackedInt4(const Span& span)
      : strip_(span.data),
        tiles_(span.data + span.matrix.tiles_offset()),
        halves_to_groups_(span.matrix.group_columns / 64),
        bytes_per_unit_(span.matrix.strip_bytes() / span.matrix.units() + 1) {}

  THIMBLE_INLINE PackedUnit operator[](uint32_t unit) const {
    // At this pace the prefetches sweep the scales at the head of each strip, too.
    prefetch(strip_, kPrefetchBytes + size_t{unit} * bytes_per_unit_, 10);
    return {tiles_ + size_t{unit} * kUnitQuads / 2 * kTileBytes, group_of(2 * unit),
            group_of(2 * unit + 1)};
  }

 private:
  THIMBLE_INLINE const uint8_t* group_of(uint32_t half) const {
    return strip_ + Matrix::group_offset(half >> halves_to_groups_);
  }

  const uint8_t* strip_;
  const uint8_t* tiles_;
  uint32_t halves_to_groups_;  // A shift: 0, 1 or 2.
  uint32_t bytes_per_unit_;
};

struct UnpackedUnit {
  Words tiles[kUnitQuads];
  UnitScales unit_scales;

  THIMBLE_INLINE Words nibbles(size_t quad) const { return load<Words>(&tiles[quad]); }
  THIMBLE_INLINE const UnitScales& scales() const { return unit_scales; }
};
static_assert(kSpanUnits * sizeof(UnpackedUnit) <= kUnpackedSpanBytes);

class UnpackedInt4 {
 public:
  UnpackedInt4(const Span& span, uint8_t* workspace)
      : units_(reinterpret_cast<UnpackedUnit*>(workspace)) {
    const PackedInt4 packed(span);
    for (uint32_t unit = span.first_unit; unit < span.end_unit; ++unit) {
      const PackedUnit from = packed[unit];
      UnpackedUnit& to = units_[unit % kSpanUnits];
      THIMBLE_UNROLL
      for (uint32_t quad = 0; quad < kUnitQuads; ++quad) store(&to.tiles[quad], from.nibbles(quad));
      const UnitScales scales = from.scales();
      store(&to.unit_scales.sub_scales[0], scales.sub_scales[0]);
      store(&to.unit_scales.sub_scales[1], scales.sub_scales[1]);
      store(&to.unit_scales.zero_terms, scales.zero_terms);
    }
  }

  THIMBLE_INLINE const UnpackedUnit& operator[](uint32_t unit) const {
    return units_[unit % kSpanUnits];
  }

 private:
  UnpackedUnit* units_;
};

// Adds a unit's products with consecutive tokens, in sixteenths.
template <class Unit, uint32_t kTokens>
THIMBLE_INLINE void add_unit(const Unit& unit, const InputUnit* x, Words (&totals)[kTokens]) {
  THIMBLE_UNROLL
  for (uint32_t half = 0; half < 2; ++half) {
    Partial sums[kTokens];
    THIMBLE_UNROLL
    for (size_t step = 0; step < kUnitQuads / 2; ++step) {
      const size_t quad = half * kUnitQuads / 2 + step;
      const Words tile = unit.nibbles(quad);
      THIMBLE_UNROLL
      for (uint32_t token = 0; token < kTokens; ++token) {
        const Quad codes = load_quad(&x[token].codes[quad * 4]);
        sums[token] = step == 0 ? nibble_products(tile, codes)
                                : add_nibble_products(sums[token], tile, codes);
      }
    }
    const auto& scales = unit.scales();
    THIMBLE_UNROLL
    for (uint32_t token = 0; token < kTokens; ++token) {
      totals[token] = add_scaled(totals[token], sums[token], scales.sub_scales[half]);
      if (half == 1) totals[token] = remove_zero_points(totals[token], scales.zero_terms, x[token]);
    }
  }
}

struct Int8Unit {
  const uint8_t* tiles;
};

class Int8Weights {
 public:
  THIMBLE_INLINE explicit Int8Weights(const Span& span)
      : tiles_(span.data + span.matrix.tiles_offset()) {}
  THIMBLE_INLINE Int8Unit operator[](uint32_t unit) const {
    return {tiles_ + size_t{unit} * kUnitQuads * kTileBytes};
  }

 private:
  const uint8_t* tiles_;
};

template <uint32_t kTokens>
THIMBLE_INLINE void add_unit(const Int8Unit& unit, const InputUnit* x, Words (&totals)[kTokens]) {
#pragma GCC unroll 4
  for (size_t quad = 0; quad < kUnitQuads; ++quad) {
    prefetch(unit.tiles, kPrefetchBytes + quad * kTileBytes, 1);
    const auto tile = load<Words>(unit.tiles + quad * kTileBytes);
    THIMBLE_UNROLL
    for (uint32_t token = 0; token < kTokens; ++token) {
      totals[token] = add_int8_products(totals[token], tile, load_quad(&x[token].codes[quad * 4]));
    }
  }
  THIMBLE_UNROLL
  for (uint32_t token = 0; token < kTokens; ++token) {
    totals[token] = remove_int8_bias(totals[token], x[token]);
  }
}

// Adds a span's products with kTokens tokens to their float sums.
template <uint32_t kTokens, class Source>
[[gnu::noinline]] void multiply_tile(const Source source, const Span& span, const Input& input,
                                     uint32_t first_token, float* sums) {
  Words totals[kTokens] = {};
  const size_t stride = input.tokens;
  const InputUnit* x = input.units + span.first_unit * stride + first_token;
  for (uint32_t unit = span.first_unit, end = span.end_unit; unit < end; ++unit, x += stride) {
    add_unit(source[unit], x, totals);
  }
  const bool first_span = span.first_unit == 0;
  THIMBLE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    float* sum = sums + (first_token + token) * kStripRows;
    const Floats total = to_floats(as<Ints>(totals[token]));
    store(sum, first_span ? total : load<Floats>(sum) + total);
  }
}

template <uint32_t kMostTokens, class Source>
THIMBLE_INLINE void multiply_span(const Source& source, const Span& span, const Input& input,
                                  float* sums) {
  for_tiles<kMostTokens>(input.tokens, [&]<uint32_t kTokens>(uint32_t first) {
    multiply_tile<kTokens>(source, span, input, first, sums);
  });
}

// Calls add_span(span, sums) for each span of each strip, and scales the sums into the output.
template <class AddSpan>
THIMBLE_INLINE void multiply(const Matrix& matrix, StripRange strips, const Input& input,
                             const Output& output, uint8_t* workspace, float unit_value,
                             AddSpan add_span) {
  auto* sums = reinterpret_cast<float*>(workspace + kUnpackedSpanBytes);
  const uint32_t units = matrix.units();
  for (uint32_t strip = strips.first; strip < strips.end; ++strip) {
    const uint8_t* data = matrix.strip(strip);
    for (uint32_t first = 0; first < units; first += kSpanUnits) {
      const uint32_t end = first + kSpanUnits < units ? first + kSpanUnits : units;
      add_span(Span{matrix, data, first, end}, sums);
    }
    const Floats row_scales = load<Floats>(data) * unit_value;
    for (uint32_t token = 0; token < input.tokens; ++token) {
      const auto sum = load<Floats>(sums + size_t{token} * kStripRows);
      emit(matrix, strip, token, sum * row_scales * input.scales[token], output);
    }
  }
}

}  // namespace

void multiply_int8(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace) {
  multiply(matrix, strips, input, output, workspace, 1.0F, [&](const Span& span, float* sums) {
    multiply_span<kPackedTokens>(Int8Weights(span), span, input, sums);
  });
}

void multiply_int4(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace) {
  multiply(matrix, strips, input, output, workspace, 1.0F / kZeroPointSteps,
           [&](const Span& span, float* sums) {
             if (input.tokens <= kMostPackedTokens) {
               multiply_span<kPackedTokens>(PackedInt4(span), span, input, sums);
             } else {
               multiply_span<kUnpackedTokens>(UnpackedInt4(span, workspace), span, input, sums);
             }
           });
}

}  // namespace thimble::kernels::THIMBLE_SET
