// The kernels that read and write pages: single slots, and attention.
#include <algorithm>
#include <numeric>

#include "kernels/check/trial.h"

namespace thimble::kernels::check {
namespace {

struct PageShape {
  Precision keys;
  Precision values;
  uint8_t slots;
  uint8_t capacity = kPageSlots;
};

constexpr Precision kFp16 = Precision::fp16;
constexpr Precision kInt8 = Precision::int8;
constexpr Precision kInt4 = Precision::int4;

// Full pages of each kind, pages that end around each chunk, and pages of a single chunk.
constexpr std::array<PageShape, 17> kShapes = {{
    {kFp16, kFp16, 32},
    {kInt8, kInt8, 32},
    {kInt8, kInt4, 32},
    {kFp16, kFp16, 4, 8},
    {kInt8, kInt8, 1},
    {kFp16, kInt4, 7},
    {kInt8, kInt8, 15},
    {kFp16, kFp16, 9},
    {kInt8, kInt4, 17},
    {kFp16, kInt8, 16},
    {kInt8, kInt8, 16, 16},
    {kFp16, kFp16, 17},
    {kInt8, kInt4, 5},
    {kFp16, kFp16, 8, 8},
    {kInt8, kInt8, 31},
    {kFp16, kFp16, 0},
    {kInt8, kInt8, 0},
}};

// Pages of these shapes, with stale contents. One more follows them, for the use of `fill_page`.
PageMemory make_pages(Trial& trial, uint32_t channels, std::span<const PageShape> shapes) {
  PageMemory memory{trial.take<Page>(shapes.size() + 1), nullptr, channels};
  uint32_t chunks = 0;
  const auto deal = [&chunks](std::array<uint32_t, 4>& ids, uint32_t slots, Precision precision) {
    const uint32_t count = divide_up(slots, slots_per_chunk(precision));
    chunks += count;  // In falling order, which no kernel may rely on.
    for (uint32_t i = 0; i < ids.size(); ++i) ids[i] = chunks - 1 - (i < count ? i : 0);
  };
  for (size_t index = 0; index <= shapes.size(); ++index) {
    const PageShape shape = index < shapes.size() ? shapes[index] : PageShape{kInt8, kInt8, 1, 16};
    Page& page = memory.pages[index];
    page.key_precision = shape.keys;
    page.value_precision = shape.values;
    page.capacity = shape.capacity;
    page.slots = shape.slots;
    deal(page.key_chunks, shape.capacity, shape.keys);
    deal(page.value_chunks, shape.capacity, shape.values);
  }
  memory.chunks = trial.take<uint8_t>(chunks * memory.chunk_bytes(), kTileBytes);
  return memory;
}

// Slots take turns at the patterns if `pattern` is null.
void fill_page(Trial& trial, const PageMemory& memory, Page& page, Page& spare,
               const Pattern* pattern, float* row) {
  const KernelSet& scalar = scalar_set();
  for (uint32_t slot = 0; slot < page.slots; ++slot) {
    trial.fill(row, memory.channels, pattern != nullptr ? *pattern : cycle(kPatterns, slot));
    scalar.write_key(memory, page, slot, row);
    if (page.value_precision == kInt4) {
      scalar.write_value(memory, spare, 0, row);
      scalar.copy_value(memory, spare, 0, page, slot);
    } else {
      scalar.write_value(memory, page, slot, row);
    }
  }
}

void check_slot(Trial& trial, const PageMemory& memory, Page& page, uint32_t slot, const float* in,
                float* out) {
  trial.compare("write_key", [&](const KernelSet& set) { set.write_key(memory, page, slot, in); });
  trial.compare("read_key", [&](const KernelSet& set) { set.read_key(memory, page, slot, out); });
  trial.compare("write_value",
                [&](const KernelSet& set) { set.write_value(memory, page, slot, in); });
  trial.compare("read_value",
                [&](const KernelSet& set) { set.read_value(memory, page, slot, out); });
}

// Takes a row through each precision, as ageing does.
void check_slots(Trial& trial, uint32_t channels, uint32_t slot, Pattern pattern) {
  trial.clear();
  const PageMemory memory = make_pages(trial, channels, std::span(kShapes).first(3));
  Page& int8 = memory.pages[1];
  Page& int4 = memory.pages[2];
  const float* in = trial.floats(channels, pattern);
  auto* out = trial.take<float>(channels);
  check_slot(trial, memory, memory.pages[0], slot, in, out);
  check_slot(trial, memory, int8, slot, in, out);

  const uint32_t other = (slot + 13) % kPageSlots;
  trial.compare("copy_value", [&](const KernelSet& set) {
    set.copy_value(memory, int8, slot, int8, other);
    set.copy_value(memory, int8, other, int4, slot);
    set.copy_value(memory, int4, slot, int4, other);
  });
  trial.compare("read_value",
                [&](const KernelSet& set) { set.read_value(memory, int4, other, out); });
}

void check_quantizing(Trial& trial, uint32_t channels) {
  trial.clear();
  const PageMemory memory = make_pages(trial, channels, std::span(kShapes).first(2));
  Page& fp16 = memory.pages[0];
  Page& int8 = memory.pages[1];
  fill_page(trial, memory, fp16, memory.pages[2], nullptr, trial.take<float>(channels));
  trial.compare("quantize_keys",
                [&](const KernelSet& set) { set.quantize_keys(memory, fp16, int8); });
  trial.compare("quantize_values",
                [&](const KernelSet& set) { set.quantize_values(memory, fp16, int8); });
}

void check_matching(Trial& trial, const PageRun& pages, const Weights& logits,
                    const Pattern* pattern) {
  const uint32_t channels = pages.memory.channels;
  const Queries queries{logits.rows, trial.take<float>(logits.rows * channels),
                        trial.take<int8_t>(logits.rows * channels, 4),
                        trial.take<QueryHeader>(logits.rows)};
  for (uint32_t row = 0; row < queries.rows; ++row) {
    trial.fill(queries.floats + row * channels, channels,
               pattern != nullptr ? *pattern : cycle(kPatterns, row));
  }
  trial.compare("prepare_query", [&](const KernelSet& set) {
    for (uint32_t row = 0; row < queries.rows; ++row) {
      set.prepare_query(queries, row, channels, 0.18F);
    }
  });
  trial.compare("qk_product",
                [&](const KernelSet& set) { set.qk_product(pages, queries, logits); });

  auto* peaks = trial.take<float>(logits.rows);
  auto* sums = trial.take<float>(logits.rows);
  for (uint32_t row = 0; row < logits.rows; ++row) peaks[row] = row % 2 == 0 ? kHiddenLogit : 1;
  trial.compare("exponentiate_logits",
                [&](const KernelSet& set) { set.exponentiate_logits(pages, logits, peaks, sums); });
}

// From 0 to 1, and zero for empty slots.
void fill_weights(Trial& trial, const PageRun& pages, const Weights& weights) {
  for (uint32_t row = 0; row < weights.rows; ++row) {
    for (uint32_t index = 0; index < pages.count; ++index) {
      float* page = trial.fill(weights.row(row) + index * kPageSlots, kPageSlots,
                               cycle(kPatterns, weights.rows - 1 - row));
      for (uint32_t slot = 0; slot < kPageSlots; ++slot) {
        page[slot] =
            slot < pages.live_slots(index) ? std::min(__builtin_fabsf(page[slot]), 1.0F) : 0;
      }
    }
  }
}

void check_mixing(Trial& trial, const PageRun& pages, const Weights& weights) {
  fill_weights(trial, pages, weights);
  auto* out = trial.take<float>(weights.rows * pages.memory.channels);
  trial.compare("pv_product", [&](const KernelSet& set) { set.pv_product(pages, weights, out); });

  const uint32_t group = std::gcd(weights.rows, 12U);
  auto* factors = trial.take<float>(weights.rows);
  for (uint32_t row = 0; row < weights.rows; ++row) {
    factors[row] = kScoreUnit / static_cast<float>(1 + trial.random() % 8);
  }
  for (const Reduction reduction : {Reduction::max, Reduction::sum}) {
    for (uint32_t index = 0; index < pages.count; ++index) {
      for (uint32_t& score : pages[index].scores) score = trial.random();
      for (uint32_t& score : pages[index].scores) score >>= score % 32;
    }
    trial.compare("accumulate_scores", [&](const KernelSet& set) {
      set.accumulate_scores(pages, weights, factors, group, reduction);
    });
  }
}

void check_attention(Trial& trial, uint32_t channels, uint32_t rows,
                     std::span<const PageShape> shapes, const Pattern* pattern) {
  trial.clear();
  const auto count = static_cast<uint32_t>(shapes.size());
  const PageMemory memory = make_pages(trial, channels, shapes);
  auto* row = trial.take<float>(channels);
  auto* ids = trial.take<uint32_t>(count);
  for (uint32_t index = 0; index < count; ++index) {
    ids[index] = count - 1 - index;
    fill_page(trial, memory, memory.pages[index], memory.pages[count], pattern, row);
  }
  const uint32_t read = std::min(count, kSegmentPages);
  const PageRun pages{memory, ids, read, count - read, rows % 3 == 2 ? rows : kPageSlots};
  const size_t stride = (read + 1) * kPageSlots;
  const Weights weights{trial.take<float>(rows * stride), rows, stride};
  check_matching(trial, pages, weights, pattern);
  check_mixing(trial, pages, weights);
}

}  // namespace

void check_pages(Trial& trial) {
  constexpr uint32_t kEveryPattern = kPatterns.size();
  constexpr std::array<uint32_t, 6> kChannels = {16, 32, 48, 64, 128, kMaxLlamaChannels};
  for (uint32_t turn = 0; turn < kChannels.size() * kEveryPattern; ++turn) {
    check_slots(trial, kChannels[turn / kEveryPattern], turn % kPageSlots, cycle(kPatterns, turn));
  }
  for (const uint32_t channels : kChannels) check_quantizing(trial, channels);

  // Every kind of key meets every kind of query, and every kind of value every kind of weight.
  const std::span shapes(kShapes);
  for (uint32_t channels = 16; channels <= kMaxLlamaChannels; channels += 16) {
    check_attention(trial, channels, kEveryPattern, shapes.first(3), nullptr);
  }
  // A page's weights reach their caps only if its slots share one scale.
  for (const Pattern& pattern : kPatterns) {
    check_attention(trial, 64, kEveryPattern, shapes.first(3), &pattern);
  }
  for (uint32_t rows = 1; rows <= shapes.size(); ++rows) {
    check_attention(trial, 32, rows, shapes.subspan(rows - 1), kPatterns.data());
  }
}

// The scratch has room for only two such pages beside the queries.
void check_wide_pages(Trial& trial) {
  const std::span shapes(kShapes);
  for (const uint32_t channels : {kMaxLlamaChannels + 16, kMaxChannels}) {
    check_slots(trial, channels, 21, Pattern::noise);
    check_quantizing(trial, channels);
    check_attention(trial, channels, 2, shapes.subspan(7, 1), nullptr);
    check_attention(trial, channels, kPatterns.size(), shapes.subspan(1, 2), nullptr);
  }
}

}  // namespace thimble::kernels::check
