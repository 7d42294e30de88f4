// Attention over pages as they are stored. Each tile of a page is loaded once for several queries.
//
// In decode the pages come from memory, so while one segment is computed the next is fetched.
#include "kernels/vector/arithmetic.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

constexpr uint32_t kPageVectors = kPageSlots / kLanes;
constexpr uint32_t kScoresAheadPages = 24;

// A chunk of keys and one of values from the next segment, asked for a line at a time from within
// the inner loops. In one burst, most of the requests would be dropped.
//
// A segment has a turn for each page that it matches, and then for each that it mixes. Two turns
// fetch a page.
class Lookahead {
 public:
  // Fetches nothing new: only a chunk that is being read anyway.
  THIMBLE_INLINE Lookahead(const PageMemory& memory, uint32_t chunk_in_use)
      : keys_(reinterpret_cast<uintptr_t>(memory.chunk(chunk_in_use))), values_(keys_) {}

  THIMBLE_INLINE void aim(const PageRun& pages, uint32_t turn) {
    const uint32_t index = kSegmentPages + turn / 2;
    if (index >= pages.count + pages.following) return;
    keys_ = reinterpret_cast<uintptr_t>(pages.memory.chunk(pages[index].key_chunks[turn % 2]));
    values_ = reinterpret_cast<uintptr_t>(pages.memory.chunk(pages[index].value_chunks[turn % 2]));
  }

  THIMBLE_INLINE void advance() {
    prefetch<kReadSoon>(nullptr, std::exchange(keys_, keys_ + kTileBytes), 1);
    prefetch<kReadSoon>(nullptr, std::exchange(values_, values_ + kTileBytes), 1);
  }

 private:
  // No more, so that it is passed in registers.
  uintptr_t keys_;
  uintptr_t values_;
};

THIMBLE_INLINE Floats hide_from(uint32_t live_lanes, Floats logits) {
  if (live_lanes >= kLanes) return logits;
  static constexpr int32_t kIndices[kLanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
  const auto hide = [live = static_cast<int32_t>(live_lanes)](IntPart index, FloatPart logit) {
    return index < live ? logit : kHiddenLogit - FloatPart{};
  };
  return each(hide, load<Ints>(kIndices), logits);
}

template <uint32_t kRows>
THIMBLE_INLINE void match_fp16(const PageMemory& memory, const Page& page, uint32_t slot,
                               const Queries& queries, uint32_t first_row, Lookahead& ahead,
                               Floats (&logits)[kRows]) {
  const size_t channels = memory.channels;
  const Half* low = memory.fp16_key(page, slot);
  const Half* high = memory.fp16_key(page, slot + 8);
  const float* query = queries.floats + first_row * channels;
  for (size_t first = 0; first < channels; first += 8) {
    ahead.advance();
#pragma GCC unroll 2
    for (size_t channel = first; channel < first + 8; ++channel) {
      const Floats keys = load_halves(low + channel * 8, high + channel * 8);
      THIMBLE_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        logits[row] = logits[row] + keys * query[row * channels + channel];
      }
    }
  }
}

template <uint32_t kRows>
THIMBLE_INLINE void match_int8(const PageMemory& memory, const Page& page, uint32_t slot,
                               const Queries& queries, uint32_t first_row, Lookahead& ahead,
                               Floats (&logits)[kRows]) {
  const size_t channels = memory.channels;
  const uint8_t* tiles = memory.int8_key(page, slot);
  const int8_t* query = queries.codes + first_row * channels;
  const QueryHeader* headers = queries.headers + first_row;
  Partial sums[kRows];
  THIMBLE_UNROLL
  for (size_t row = 0; row < kRows; ++row) sums[row] = start_key_products(headers[row]);
  for (size_t first = 0; first < channels; first += kLanes) {
    THIMBLE_UNROLL
    for (size_t offset = 0; offset < kLanes; offset += 4, tiles += kTileBytes) {
      if (offset % 8 == 0) ahead.advance();
      const Words keys = load_once(tiles);
      THIMBLE_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        sums[row] =
            add_key_products(sums[row], keys, load_quad(query + row * channels + first + offset));
      }
    }
  }
  const Floats scales = load_halves(&page.key_scales[slot]);
  THIMBLE_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    logits[row] = to_floats(widen(sums[row])) * scales * headers[row].scale;
  }
}

template <uint32_t kRows>
[[gnu::noinline]] void match_page(Lookahead ahead, const PageMemory& memory, const Page& page,
                                  uint32_t slots, const Queries& queries, uint32_t first_row,
                                  float* out, size_t stride) {
  for (uint32_t slot = 0; slot < kPageSlots; slot += kLanes) {
    const uint32_t live = slots > slot ? slots - slot : 0;
    Floats logits[kRows] = {};
    if (live > 0 && page.key_precision == Precision::fp16) {
      match_fp16(memory, page, slot, queries, first_row, ahead, logits);
    } else if (live > 0) {
      match_int8(memory, page, slot, queries, first_row, ahead, logits);
    }
    THIMBLE_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      store(out + row * stride + slot, hide_from(live, logits[row]));
    }
  }
}

template <uint32_t kRows>
[[gnu::noinline]] void mix_fp16(Lookahead ahead, const PageMemory& memory, const Page& page,
                                uint32_t slots, const float* weights, size_t stride, float* out) {
  const size_t channels = memory.channels;
  for (size_t channel = 0; channel < channels; channel += kLanes) {
    Floats sums[kRows];
    THIMBLE_UNROLL
    for (size_t row = 0; row < kRows; ++row)
      sums[row] = load<Floats>(out + row * channels + channel);
    for (uint32_t first = 0; first < slots; first += 8) {
      ahead.advance();
      const Half* value = memory.fp16_value(page, first) + channel;
      const uint32_t end = first + 8 < slots ? first + 8 : slots;
      for (size_t slot = first; slot < end; ++slot, value += channels) {
        const Floats values = load_halves(value);
        THIMBLE_UNROLL
        for (size_t row = 0; row < kRows; ++row) {
          sums[row] = sums[row] + values * weights[row * stride + slot];
        }
      }
    }
    THIMBLE_UNROLL
    for (size_t row = 0; row < kRows; ++row) store(out + row * channels + channel, sums[row]);
  }
}

struct QuantizedWeights {
  int8_t codes[kPageSlots];
  float step;
};

// Each weight takes in its slot's scale, and the page's weights are then quantized together.
THIMBLE_INLINE void quantize_weights(const Page& page, const float* weights,
                                     QuantizedWeights& out) {
  static_assert(kPageVectors == 2);
  const Floats low = load<Floats>(weights) * load_halves(page.value_scales.data());
  const Floats high = load<Floats>(weights + kLanes) * load_halves(&page.value_scales[kLanes]);
  out.step = weight_step(largest_of(max(as<Ints>(low), as<Ints>(high))), larger_half(low + high));
  const float to_code = 1 / out.step;
  store_codes(out.codes, round_to_ints(low * to_code));
  store_codes(out.codes + kLanes, round_to_ints(high * to_code));
}

template <uint32_t kRows, Precision kPrecision>
[[gnu::noinline]] void mix_integers(Lookahead ahead, const PageMemory& memory, const Page& page,
                                    const QuantizedWeights* weights, float* out) {
  const size_t channels = memory.channels;
  const uint8_t* const halves[2] = {memory.value_words(page, 0), memory.value_words(page, kLanes)};
  for (size_t channel = 0; channel < channels; channel += kLanes) {
    Partial sums[kRows] = {};
    THIMBLE_UNROLL
    for (size_t quad = 0; quad < kPageSlots / 4; ++quad) {
      if (quad % 2 == 0) ahead.advance();
      const size_t word_row = kPrecision == Precision::int4 ? quad % 4 / 2 : quad % 4;
      Words values = load_once(halves[quad / 4] + (word_row * channels + channel) * 4);
      if constexpr (kPrecision == Precision::int4) {
        values = int4_levels(plain_nibbles(values, quad % 2 != 0));
      }
      THIMBLE_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        sums[row] = add_value_products(sums[row], values, load_quad(&weights[row].codes[quad * 4]));
      }
    }
    THIMBLE_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      float* sum = out + row * channels + channel;
      store(sum, load<Floats>(sum) + to_floats(widen(sums[row])) * weights[row].step);
    }
  }
}

// Mixes a segment for a tile of rows. Quantizing ends in a division, so it is done for all pages
// first, where those can overlap.
template <uint32_t kRows>
void mix_segment(const PageRun& pages, const float* weights, size_t stride, bool fetch_ahead,
                 float* out) {
  const PageMemory& memory = pages.memory;
  QuantizedWeights quantized[kSegmentPages][kRows];
  for (uint32_t index = 0; index < pages.count; ++index) {
    if (pages[index].value_precision == Precision::fp16) continue;
    THIMBLE_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      quantize_weights(pages[index], weights + row * stride + size_t{index} * kPageSlots,
                       quantized[index][row]);
    }
  }
  for (uint32_t index = 0; index < pages.count; ++index) {
    const Page& page = pages[index];
    Lookahead ahead(memory, page.value_chunks[0]);
    if (fetch_ahead) ahead.aim(pages, kSegmentPages + index);
    if (page.value_precision == Precision::fp16) {
      mix_fp16<kRows>(ahead, memory, page, pages.live_slots(index),
                      weights + size_t{index} * kPageSlots, stride, out);
    } else if (page.value_precision == Precision::int8) {
      mix_integers<kRows, Precision::int8>(ahead, memory, page, quantized[index], out);
    } else {
      mix_integers<kRows, Precision::int4>(ahead, memory, page, quantized[index], out);
    }
  }
}

}  // namespace

void prepare_query(const Queries& queries, uint32_t row, uint32_t channels, float scale) {
  float* query = queries.floats + size_t{row} * channels;
  for (uint32_t i = 0; i < channels; i += kLanes) store(query + i, load<Floats>(query + i) * scale);

  const Extent extent = extent_of(query, channels);
  const float step = query_step(extent.largest, extent.half_squares);
  Words sums{};
  for (uint32_t i = 0; i < channels; i += kLanes) {
    const Ints codes = round_to_ints(load<Floats>(query + i) * (1 / step));
    store_codes(queries.codes + size_t{row} * channels + i, codes);
    sums = sums + as<Words>(codes);
  }
  const WordPart halves = half_sums(sums);
  queries.headers[row] = {step, {static_cast<int16_t>(halves[0]), static_cast<int16_t>(halves[2])}};
}

void match_keys(const PageRun& pages, const Queries& queries, const Weights& logits) {
  for (uint32_t index = 0; index < pages.count; ++index) {
    const Page& page = pages[index];
    const uint32_t slots = pages.live_slots(index);
    if (const uint32_t far = index + 2 * kSegmentPages; far < pages.count + pages.following) {
      prefetch<kReadSoon>(&pages[far], 0, offsetof(Page, scores) / kTileBytes);
    }
    for_tiles<kQueryRows>(queries.rows, [&]<uint32_t kRows>(uint32_t first) {
      Lookahead ahead(pages.memory, page.key_chunks[0]);
      if (first == 0) ahead.aim(pages, index);
      match_page<kRows>(ahead, pages.memory, page, slots, queries, first,
                        logits.row(first) + size_t{index} * kPageSlots, logits.stride);
    });
  }
}

void mix_values(const PageRun& pages, const Weights& weights, float* out) {
  const size_t channels = pages.memory.channels;
  for (size_t i = 0; i < weights.rows * channels; i += kLanes) store(out + i, Floats{});
  for_tiles<kQueryRows>(weights.rows, [&]<uint32_t kRows>(uint32_t first) {
    mix_segment<kRows>(pages, weights.row(first), weights.stride, first == 0,
                       out + first * channels);
  });
}

void credit_slots(const PageRun& pages, const Weights& weights, const float* factors,
                  uint32_t group, Tally tally) {
  for (uint32_t index = 0; index < pages.count; ++index) {
    if (const uint32_t far = index + kScoresAheadPages; far < pages.count + pages.following)
      prefetch<kReadSoon>(pages[far].scores.data(), 0, kPageVectors);
    uint32_t* scores = pages[index].scores.data();
    const float* column = weights.values + size_t{index} * kPageSlots;
    for (uint32_t first = 0; first < weights.rows; first += group) {
      Floats shares[kPageVectors] = {};
      for (size_t row = first; row < first + group; ++row) {
        THIMBLE_UNROLL
        for (size_t i = 0; i < kPageVectors; ++i)
          shares[i] =
              shares[i] + load<Floats>(column + row * weights.stride + i * kLanes) * factors[row];
      }
      THIMBLE_UNROLL
      for (size_t i = 0; i < kPageVectors; ++i) {
        const auto total = load<Words>(scores + i * kLanes);
        const auto credit = as<Words>(round_to_ints(shares[i]));
        store(scores + i * kLanes, tally == Tally::sum ? total + credit : max(total, credit));
      }
    }
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
