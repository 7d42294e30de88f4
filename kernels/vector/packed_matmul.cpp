// Integer matmul straight from the stored weights. A few tokens are bound by memory, so the
// nibbles are taken apart in registers as they stream past.
#include "kernels/vector/packed_weights.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

// Beyond this many tokens, unpacking int4 weights once costs less than doing so for each tile.
#ifdef THIMBLE_ONE_PACKED_TILE
constexpr uint32_t kMostPackedTokens = kPackedTokens;
#else
constexpr uint32_t kMostPackedTokens = 2 * kPackedTokens;
#endif
#ifdef THIMBLE_PAIRS_TOKENS
static_assert(kMostPackedTokens == kMostPlainTokens, "Only the other matmuls read pairs.");
#endif

struct Operands {
  const Matrix& matrix;
  StripLayout layout;
  const Input& input;
  const Output& output;
};

// Where a pass over a strip starts to fetch, and how far it moves on with each unit.
struct Fetches {
  size_t first_byte;
  size_t bytes_per_unit;
};

// Multiplies kStreams strips, `gap` strips apart, by kTokens tokens.
template <class Unit, uint32_t kStreams, uint32_t kTokens>
[[gnu::noinline]] void multiply_strips(const Operands& operands, uint32_t first_strip, uint32_t gap,
                                       uint32_t first_token, Fetches fetches) {
  const StripLayout layout = operands.layout;
  const uint8_t* const first = operands.matrix.data + size_t{first_strip} * layout.bytes;
  const size_t gap_bytes = size_t{gap} * layout.bytes;
  const size_t stride = operands.input.tokens;
  const InputUnit* x = operands.input.units + first_token;

  // The fetches keep in step with the units. They overlap, so one that is dropped may be repeated.
  constexpr uint32_t kFetchedLines = Unit::kLines + 2;

  THIMBLE_UNROLL
  for (uint32_t stream = 0; stream < kStreams; ++stream)
    fetch_outputs<1>(operands.output, first_strip + stream * gap, first_token, kTokens);

  Floats sums[kStreams][kTokens] = {};
  for (uint32_t unit = 0; unit < layout.units;) {
    Words totals[kStreams][kTokens] = {};
    for (const uint32_t end = layout.span_end(unit); unit < end; ++unit, x += stride) {
      THIMBLE_UNROLL
      for (uint32_t stream = 0; stream < kStreams; ++stream) {
        const uint8_t* strip = first + stream * gap_bytes;
        prefetch<kReadSoon>(strip, fetches.first_byte + unit * fetches.bytes_per_unit,
                            kFetchedLines);
        asm volatile("" ::: "memory");  // Or the streams share broadcasts, which then spill.
        add_unit(Unit(layout, strip, unit), x, totals[stream]);
      }
    }
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < kStreams * kTokens; ++i) {
      Floats& sum = sums[i / kTokens][i % kTokens];
      sum = sum + to_floats(as<Ints>(totals[i / kTokens][i % kTokens]));
    }
  }

  THIMBLE_UNROLL
  for (uint32_t stream = 0; stream < kStreams; ++stream) {
    const Floats row_scales = load<Floats>(first + stream * gap_bytes) * Unit::kCodeValue;
    THIMBLE_UNROLL
    for (uint32_t i = 0; i < kTokens; ++i) {
      const uint32_t token = first_token + i;
      emit(operands.matrix, first_strip + stream * gap, token,
           sums[stream][i] * row_scales * operands.input.scales[token], operands.output);
    }
  }
}

template <class Unit>
void multiply_packed(const Matrix& matrix, StripRange strips, const Input& input,
                     const Output& output) {
  const StripLayout layout(matrix);
  const Operands operands{matrix, layout, input, output};
  const uint32_t unit_bytes = layout.bytes / layout.units;
  if (input.tokens == 1) {
    for_streams(strips, [&]<uint32_t kStreams>(uint32_t strip, uint32_t gap) {
      multiply_strips<Unit, kStreams, 1>(operands, strip, gap, 0, {kStreamAheadBytes, unit_bytes});
    });
    return;
  }
  if constexpr (kPartLanes == 16) {
    // Two tokens are two chains of dependent products, which is too few to keep up with memory.
    constexpr uint32_t kPairAheadBytes = 6 * kKiB;
    const uint32_t gap = input.tokens == 2 ? (strips.end - strips.first) / 2 : 0;
    for (uint32_t strip = strips.first; strip < strips.first + gap; ++strip)
      multiply_strips<Unit, 2, 2>(operands, strip, gap, 0, {kPairAheadBytes, unit_bytes});
    strips.first += 2 * gap;
  }
  // The passes over one strip share the fetching of the next. A lone pass can keep closer than
  // that, so that what it fetches is still in L1 when it gets there.
  constexpr uint32_t kLonePassAheadBytes = 12 * kKiB;
  const uint32_t passes = (input.tokens - 1) / Unit::kMostTokens + 1;
  const uint32_t ahead_bytes = passes == 1 ? kLonePassAheadBytes : layout.bytes;
  const uint32_t pass_bytes = unit_bytes / passes;
  for (uint32_t strip = strips.first; strip < strips.end; ++strip) {
    for_tiles<Unit::kMostTokens>(input.tokens, [&]<uint32_t kTokens>(uint32_t first) {
      multiply_strips<Unit, 1, kTokens>(
          operands, strip, 0, first,
          {ahead_bytes + size_t{first} / Unit::kMostTokens * pass_bytes * layout.units,
           pass_bytes});
    });
  }
}

}  // namespace

void multiply_int8(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, [[maybe_unused]] uint8_t* workspace) {
#ifdef THIMBLE_PANELS
  if (input.tokens >= kLeastPanelTokens)
    strips = multiply_panels(matrix, strips, input, output, workspace);
#endif
#ifdef THIMBLE_PAIRS_TOKENS
  if (input.tokens > kMostPackedTokens)
    return multiply_unpacked(matrix, strips, input, output, workspace);
#endif
#ifdef THIMBLE_SHORT_SUMS
  if (input.tokens > kMostPackedTokens && input.run_starts != nullptr)
    return multiply_unpacked(matrix, strips, input, output, workspace);
#endif
  multiply_packed<Int8Unit>(matrix, strips, input, output);
}

void multiply_int4(const Matrix& matrix, StripRange strips, const Input& input,
                   const Output& output, uint8_t* workspace) {
#ifdef THIMBLE_PANELS
  if (input.tokens >= kLeastPanelTokens)
    strips = multiply_panels(matrix, strips, input, output, workspace);
#endif
  if (input.tokens > kMostPackedTokens) {
    multiply_unpacked(matrix, strips, input, output, workspace);
  } else {
    multiply_packed<Int4Unit>(matrix, strips, input, output);
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
