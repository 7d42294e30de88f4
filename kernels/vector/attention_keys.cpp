// Attention: from queries and keys to logits.
#include "kernels/vector/attention.h"

namespace thimble::kernels::THIMBLE_SET {
namespace {

template <uint32_t kRows, uint32_t kVectors>
[[gnu::noinline]] void qk_fp16(const PageMemory& memory, const Page& page, uint32_t slot,
                               const float* query, float* out, size_t stride) {
  const size_t channels = memory.channels;
  const Half* eighths[2 * kVectors];
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < 2 * kVectors; ++i) eighths[i] = memory.fp16_key(page, slot + i * 8);
  Floats logits[kRows][kVectors] = {};
  for (size_t first = 0; first < channels; first += 8) {
#pragma GCC unroll 2
    for (size_t channel = first; channel < first + 8; ++channel) {
      Floats keys[kVectors];
      THIMBLE_UNROLL
      for (size_t i = 0; i < kVectors; ++i)
        keys[i] = load_halves(eighths[2 * i] + channel * 8, eighths[2 * i + 1] + channel * 8);
      for_sums<kRows, kVectors>([&](size_t row, size_t i) THIMBLE_INLINE_LAMBDA {
        logits[row][i] = logits[row][i] + keys[i] * query[row * channels + channel];
      });
    }
  }
  for_sums<kRows, kVectors>([&](size_t row, size_t i) THIMBLE_INLINE_LAMBDA {
    store(out + row * stride + i * kLanes, logits[row][i]);
  });
}

template <uint32_t kRows, uint32_t kVectors>
[[gnu::noinline]] void qk_int8(const PageMemory& memory, const Page& page, uint32_t slot,
                               const int8_t* query, const QueryHeader* headers, float* out,
                               size_t stride) {
  const size_t channels = memory.channels;
  const uint8_t* tiles[kVectors];
  THIMBLE_UNROLL
  for (uint32_t i = 0; i < kVectors; ++i) tiles[i] = memory.int8_key(page, slot + i * kLanes);
  Partial sums[kRows][kVectors];
  for_sums<kRows, kVectors>([&](size_t row, size_t i) THIMBLE_INLINE_LAMBDA {
    sums[row][i] = start_key_products(headers[row]);
  });
  size_t first = 0;
  do {
    THIMBLE_UNROLL
    for (size_t offset = 0; offset < kLanes; offset += 4) {
      const size_t channel = first + offset;
      Words keys[kVectors];
      THIMBLE_UNROLL
      for (size_t i = 0; i < kVectors; ++i)
        keys[i] = load_once(tiles[i] + channel / 4 * kTileBytes);
      for_sums<kRows, kVectors>([&](size_t row, size_t i) THIMBLE_INLINE_LAMBDA {
        sums[row][i] =
            add_key_products(sums[row][i], keys[i], load_quad(query + row * channels + channel));
      });
    }
  } while ((first += kLanes) < channels);

  Floats scales[kVectors];
  THIMBLE_UNROLL
  for (size_t i = 0; i < kVectors; ++i)
    scales[i] = load_halves(&page.key_scales[slot + i * kLanes]);
  for_sums<kRows, kVectors>([&](size_t row, size_t i) THIMBLE_INLINE_LAMBDA {
    store(out + row * stride + i * kLanes,
          to_floats(widen(sums[row][i])) * scales[i] * headers[row].scale);
  });
}

template <uint32_t kRows>
THIMBLE_INLINE void qk_page(const PageMemory& memory, const Page& page, uint32_t slots,
                            const Queries& queries, uint32_t first_row, float* out, size_t stride) {
  const size_t first_channel = size_t{first_row} * memory.channels;
  for_tiles<kTileVectors>(divide_up(slots, kLanes), [&]<uint32_t kVectors>(uint32_t vector) {
    const uint32_t slot = vector * kLanes;
    if (page.key_precision == Precision::fp16) {
      qk_fp16<kRows, kVectors>(memory, page, slot, queries.floats + first_channel, out + slot,
                               stride);
    } else {
      qk_int8<kRows, kVectors>(memory, page, slot, queries.codes + first_channel,
                               queries.headers + first_row, out + slot, stride);
    }
  });
}

// Of a page's logits, all from this slot on.
THIMBLE_INLINE void hide_from(uint32_t first_slot, float* logits) {
  static constexpr int32_t kIndices[kLanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
  for (uint32_t slot = first_slot / kLanes * kLanes; slot < kPageSlots; slot += kLanes) {
    const auto live = static_cast<int32_t>(first_slot - slot);
    const auto hide = [live](IntPart index, FloatPart logit) {
      return index < live ? logit : kHiddenLogit - FloatPart{};
    };
    store(logits + slot, each(hide, load<Ints>(kIndices), load<Floats>(logits + slot)));
  }
}

}  // namespace

void prepare_query(const Queries& queries, uint32_t row, uint32_t channels, float scale) {
  float* query = queries.floats + size_t{row} * channels;
  for (uint32_t i = 0; i < channels; i += kLanes) store(query + i, load<Floats>(query + i) * scale);

  const Extent extent = extent_of(query, channels);
  const float step = query_step(extent.largest, extent.half_squares, channels);
  Words sums{};
  for (uint32_t i = 0; i < channels; i += kLanes) {
    const Ints codes = round_to_ints(load<Floats>(query + i) * (1 / step));
    store_codes(queries.codes + size_t{row} * channels + i, codes);
    sums = sums + as<Words>(codes);
  }
  const WordPart halves = half_sums(sums);
  queries.headers[row] = {step, {static_cast<int16_t>(halves[0]), static_cast<int16_t>(halves[2])}};
}

void qk_product(const PageRun& pages, const Queries& queries, const Weights& logits) {
  for (uint32_t index = 0; index < pages.count; ++index) {
    const Page& page = pages[index];
    const uint32_t slots = pages.live_slots(index);
    // Records come a segment sooner still, since they say where the chunks are.
    if (const uint32_t far = index + 2 * kSegmentPages; far < pages.count + pages.following) {
      prefetch<kReadSoon>(&pages[far], 0, offsetof(Page, positions) / kTileBytes);
    }
    fetch_piece(pages, Stage::qk, index);
    for_tiles<kQueryRows>(queries.rows, [&]<uint32_t kRows>(uint32_t first) {
      qk_page<kRows>(pages.memory, page, slots, queries, first,
                     logits.row(first) + size_t{index} * kPageSlots, logits.stride);
    });
    for (uint32_t row = 0; row < queries.rows && slots < kPageSlots; ++row)
      hide_from(slots, logits.row(row) + size_t{index} * kPageSlots);
  }
}

}  // namespace thimble::kernels::THIMBLE_SET
