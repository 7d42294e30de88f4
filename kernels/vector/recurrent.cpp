// The kernels of the mixers that have a state of a fixed size.
#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

static_assert(kDeltaStripColumns == kLanes);

// Columns of the state never meet, so a tile of strips stays in L1 while all the tokens pass. Each
// sum is one long chain, and a tile has enough of them to keep the adders busy.
constexpr uint32_t kTileStrips = kParts == 1 ? kDeltaWorkspaceStrips : 1;

// A lane is a value column.
template <uint32_t kStrips>
struct Columns {
  Floats strips[kStrips];
};

// Calls body(strip, offset) for each vector in a row of a tile.
template <uint32_t kStrips, class Body>
THIMBLE_INLINE void for_row(size_t row, size_t key_size, const Body& body) {
  THIMBLE_UNROLL
  for (size_t strip = 0; strip < kStrips; ++strip) body(strip, (strip * key_size + row) * kLanes);
}

template <uint32_t kStrips>
THIMBLE_INLINE Columns<kStrips> recall(const float* state, const float* key, size_t key_size) {
  Columns<kStrips> recalled{};
  for (size_t row = 0; row < key_size; ++row) {
    for_row<kStrips>(row, key_size, [&](size_t i, size_t offset) THIMBLE_INLINE_LAMBDA {
      recalled.strips[i] = recalled.strips[i] + load<Floats>(state + offset) * key[row];
    });
  }
  return recalled;
}

// One pass writes a token into the state, reads its output, and recalls for the next token. The
// last has none to recall for, and fetches the next tile instead.
template <uint32_t kStrips, bool kLast>
THIMBLE_INLINE Columns<kStrips> update(const DeltaRun& run, size_t token, size_t column,
                                       Columns<kStrips> recalled, const float* from, float* to) {
  const size_t key_size = run.key_size;
  const float* query = run.queries + token * run.stride;
  const float* key = run.keys + token * run.stride;
  const float* next_key = kLast ? nullptr : key + run.stride;
  float* values = run.values + token * run.stride + column;
  const auto columns = static_cast<uint32_t>(run.value_size - column);
  const Floats decay = splat(run.decays[token]);

  Columns<kStrips> delta;
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kStrips; ++i) {
    const Floats value = load_some(values + i * kLanes, columns - i * kLanes);
    delta.strips[i] = (value - recalled.strips[i] * decay) * run.betas[token];
  }
  Columns<kStrips> out{};
  Columns<kStrips> next{};
#pragma GCC unroll 2
  for (size_t row = 0; row < key_size; ++row) {
    const Floats key_row = splat(key[row]);
    const Floats query_row = splat(query[row]);
    const Floats next_row = kLast ? Floats{} : splat(next_key[row]);
    for_row<kStrips>(row, key_size, [&](size_t i, size_t offset) THIMBLE_INLINE_LAMBDA {
      const Floats cells = load<Floats>(from + offset) * decay + delta.strips[i] * key_row;
      store(to + offset, cells);
      out.strips[i] = out.strips[i] + cells * query_row;
      if constexpr (kLast) {
        prefetch<kReadSoon, true>(from + offset, kStrips * key_size * sizeof(Floats), 1);
      } else {
        next.strips[i] = next.strips[i] + cells * next_row;
      }
    });
  }
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kStrips; ++i)
    store_some(values + i * kLanes, columns - i * kLanes, out.strips[i]);
  return next;
}

}  // namespace

void convolve(std::span<const float* const> inputs, const float* weights, size_t stride,
              const float* bias, float* out, uint32_t count) {
  constexpr uint32_t kTileVectors = kParts == 4 ? 2 : 4;
  for_tiles<kTileVectors>(count / kLanes, [&]<uint32_t kVectors>(uint32_t vector) {
    const size_t first = size_t{vector} * kLanes;
    Floats sums[kVectors];
    THIMBLE_UNROLL
    for (size_t i = 0; i < kVectors; ++i)
      sums[i] = bias != nullptr ? load<Floats>(bias + first + i * kLanes) : Floats{};
    const float* weight = weights + first;
    for (size_t tap = 0; tap < inputs.size(); ++tap) {
      THIMBLE_UNROLL
      for (size_t i = 0; i < kVectors; ++i) {
        sums[i] = sums[i] + load<Floats>(inputs[tap] + first + i * kLanes) *
                                load<Floats>(weight + tap * stride + i * kLanes);
      }
    }
    THIMBLE_UNROLL
    for (size_t i = 0; i < kVectors; ++i) store(out + first + i * kLanes, sums[i]);
  });
  if (const uint32_t left = count % kLanes; left > 0) {
    const size_t first = count - left;
    Floats sum = bias != nullptr ? load_some(bias + first, left) : Floats{};
    for (size_t tap = 0; tap < inputs.size(); ++tap) {
      sum = sum +
            load_some(inputs[tap] + first, left) * load_some(weights + tap * stride + first, left);
    }
    store_some(out + first, left, sum);
  }
}

void delta_rule(const DeltaRun& run, float* state, float* workspace) {
  for_tiles<kTileStrips>(divide_up(run.value_size, kLanes), [&]<uint32_t kStrips>(uint32_t strip) {
    const size_t column = size_t{strip} * kLanes;
    float* const tile = state + column * run.key_size;
    const auto after = [&](size_t tokens) { return tokens <= run.kept_tokens ? tile : workspace; };
    Columns<kStrips> recalled = recall<kStrips>(tile, run.keys, run.key_size);
    size_t token = 0;
    for (; token + 1 < run.tokens; ++token)
      recalled =
          update<kStrips, false>(run, token, column, recalled, after(token), after(token + 1));
    update<kStrips, true>(run, token, column, recalled, after(token), after(token + 1));
  });
}

}  // namespace thimble::kernels::THIMBLE_SET
