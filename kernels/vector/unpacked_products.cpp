// The int4 product for many tokens. They are bound by the multipliers, so each span of a strip is
// unpacked once, into L1, for all of them.
#include "kernels/vector/packed_weights.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

struct UnpackedUnit {
  Words tiles[kUnitQuads];
  UnitScales unit_scales;

  THIMBLE_INLINE Words nibbles(size_t quad) const { return load<Words>(&tiles[quad]); }
  THIMBLE_INLINE const UnitScales& scales() const { return unit_scales; }
};
static_assert(kSpanUnits * sizeof(UnpackedUnit) <= kUnpackedSpanBytes);

THIMBLE_INLINE void unpack(const Int4Unit& from, UnpackedUnit& to) {
  THIMBLE_UNROLL
  for (uint32_t quad = 0; quad < kUnitQuads; ++quad) store(&to.tiles[quad], from.nibbles(quad));
  const UnitScales scales = from.scales();
  store(&to.unit_scales.sub_scales[0], scales.sub_scales[0]);
  store(&to.unit_scales.sub_scales[1], scales.sub_scales[1]);
  store(&to.unit_scales.zero_terms, scales.zero_terms);
}

// Adds a span's products with kTokens tokens to their float sums. `x` steps by `stride` a unit.
template <uint32_t kTokens>
[[gnu::noinline]] void multiply_tile(const UnpackedUnit* unit, const UnpackedUnit* end,
                                     const InputUnit* x, size_t stride, bool first_span,
                                     float* sums) {
  Words totals[kTokens] = {};
  for (; unit < end; ++unit, x += stride) add_unit(*unit, x, totals);
  THIMBLE_UNROLL
  for (size_t token = 0; token < kTokens; ++token, sums += kStripRows) {
    const Floats total = to_floats(as<Ints>(totals[token]));
    store(sums, first_span ? total : load<Floats>(sums) + total);
  }
}

}  // namespace

void multiply_unpacked(const Matrix& matrix, StripRange strips, const Input& input,
                       const Output& output, uint8_t* workspace) {
  auto* span = reinterpret_cast<UnpackedUnit*>(workspace);
  auto* sums = reinterpret_cast<float*>(workspace + kUnpackedSpanBytes);
  const StripLayout layout(matrix);
  const size_t tokens = input.tokens;

  // The next strip is fetched a few lines before each tile, so the multipliers never wait for it.
  const uint32_t tiles = (input.tokens - 1) / kUnpackedTokens + 1;
  const uint32_t lines_per_unit = (layout.bytes / kTileBytes - 1) / (layout.units * tiles) + 1;

  for (uint32_t index = strips.first; index < strips.end; ++index) {
    const uint8_t* strip = matrix.data + size_t{index} * layout.bytes;
    size_t fetched = layout.bytes;
    for (uint32_t first = 0; first < layout.units; first += kSpanUnits) {
      const uint32_t units = layout.span_end(first) - first;
      for (uint32_t i = 0; i < units; ++i) unpack(Int4Unit(layout, strip, first + i), span[i]);
      for_tiles<kUnpackedTokens>(input.tokens, [&]<uint32_t kTokens>(uint32_t token) {
        for (uint32_t line = 0; line < lines_per_unit * units && fetched < size_t{2} * layout.bytes;
             ++line, fetched += kTileBytes) {
          prefetch<kReadLater>(strip, fetched, 1);
        }
        multiply_tile<kTokens>(span, span + units, input.units + first * tokens + token, tokens,
                               first == 0, sums + size_t{token} * kStripRows);
      });
    }
    const Floats row_scales = load<Floats>(strip) * Int4Unit::kCodeValue;
    for (uint32_t token = 0; token < tokens; ++token) {
      const auto sum = load<Floats>(sums + size_t{token} * kStripRows);
      emit(matrix, index, token, sum * row_scales * input.scales[token], output);
    }
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
