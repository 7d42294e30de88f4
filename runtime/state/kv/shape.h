// The sizes of one session's cache, which are fixed when it is planned.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "format/layers.h"
#include "format/model_file.h"
#include "kernels/page.h"
#include "runtime/state/kv/policy.h"

namespace thimble::kv {

using kernels::kPageSlots;
using kernels::Precision;

// Models park their spare attention on the first tokens, and fall apart without them.
constexpr uint32_t kSinkSlots = 4;

// Only the page being written may be finer than INT8. So no token sees an earlier page in a form
// that is later lost, and a stream can be rewound to the start of any page with the same bits.
constexpr uint32_t kHotPages = 1;
constexpr uint32_t kMostWarmPages = 3;

// A temporary fork's pages in each head: those that keep its question, and these for its latest
// tokens, the last of which is being written.
constexpr uint32_t kLatestForkPages = 4;
constexpr uint32_t fork_pages_for(uint32_t question_tokens) {
  return (std::max(question_tokens, 1U) - 1) / kPageSlots + 1 + kLatestForkPages;
}

// The first position that a layer with this sliding window keeps at `now`. A page more than it sees
// lets a rewind into the hot ring find its whole window.
constexpr uint64_t window_start(uint64_t now, uint32_t window_tokens) {
  return window_tokens == 0 ? 0 : now - std::min<uint64_t>(now, window_tokens + kPageSlots);
}

// A page's first token sees all but one of its window in the pages before.
constexpr uint32_t ring_warm_pages(uint32_t window_tokens) {
  return std::max(1U, (window_tokens + kPageSlots - 2) / kPageSlots);
}

// Chunks and page records: what a cache may hold, or what something costs it.
struct Capacity {
  uint64_t chunks = 0;
  uint64_t pages = 0;

  constexpr Capacity operator+(Capacity other) const {
    return {chunks + other.chunks, pages + other.pages};
  }
  constexpr Capacity operator*(uint64_t times) const { return {chunks * times, pages * times}; }
  constexpr Capacity at_most(Capacity limit) const {
    return {std::min(chunks, limit.chunks), std::min(pages, limit.pages)};
  }
  // What is left of it, which may be nothing.
  constexpr Capacity less(Capacity other) const {
    return {chunks - at_most(other).chunks, pages - at_most(other).pages};
  }
  constexpr bool fits_in(Capacity other) const {
    return chunks <= other.chunks && pages <= other.pages;
  }
};

struct PageFormat {
  Precision keys = Precision::fp16;
  Precision values = Precision::fp16;
  uint32_t slots = kPageSlots;

  constexpr uint32_t key_chunks() const { return chunks_for(keys); }
  constexpr uint32_t value_chunks() const { return chunks_for(values); }
  constexpr uint32_t chunks() const { return key_chunks() + value_chunks(); }
  constexpr Capacity footprint() const { return {chunks(), 1}; }
  constexpr bool operator==(const PageFormat&) const = default;

 private:
  constexpr uint32_t chunks_for(Precision precision) const {
    return (slots - 1) / kernels::slots_per_chunk(precision) + 1;
  }
};

constexpr PageFormat kFp16Format;

struct Options {
  bool tiered = true;
  Policy policy = Policy::novel_mean;
  float evict_ratio = 0;
  std::span<const float> layer_shares;  // Read during set-up only.
  uint32_t fork_pages = 0;              // Zero if nothing forks.

  // For a model that takes frames, and else zero.
  uint32_t anchor_tokens = 0;  // At most.
  uint32_t window_tokens = 0;  // At least, if there is a window.

  bool merges = false;  // A slot that is evicted gives its value to a like one.
};

// A cache has some of the decoder's layers, all with the same heads, and numbers them from zero.
// A model that mixes sliding layers with global ones has two: window_ring.h describes the one for
// its sliding layers. Any other attention that has keys of its own is in the tiered cache.
struct Shape {
  Shape() = default;

  // The smallest tiered cache that runs; and the rings beside it. Either may have no layers.
  Shape(const schema::Decoder& model, const Options& chosen);
  Shape rings() const;

  // The same with another quota, of at least least_chunks. A larger quota always takes more bytes.
  Shape with_chunks(uint32_t chunks) const;

  // A quota beyond which nothing more could be held.
  uint32_t most_useful_chunks() const;
  Shape largest() const { return with_chunks(most_useful_chunks()); }

  // Pages that have aged are INT8. The archive's values become INT4 when room is short. In a cache
  // that is not tiered, both are FP16.
  PageFormat int8_format(uint32_t layer_index) const;
  PageFormat int4_format(uint32_t layer_index) const;

  // The page being written, and the sinks that come from it. Those take the same chunks in any
  // format. A row is one such page for every head.
  PageFormat hot_format(uint32_t layer_index) const;
  PageFormat sink_format(uint32_t layer_index) const;
  Capacity hot_row() const { return has_importance() ? int8_row : kFp16Format.footprint() * heads; }
  Capacity sink_row() const { return PageFormat{.slots = kSinkSlots}.footprint() * heads; }

  // What an aged page is in a tiered cache, whatever this one is.
  PageFormat quantized_format(uint32_t layer_index, Precision values) const;

  // The sinks and the full rings of every head.
  Capacity fixed_footprint() const;
  uint32_t ring_slots() const { return (kHotPages + warm_pages) * kPageSlots; }

  // What a temporary fork takes beside the quota.
  uint32_t fork_pages() const { return options.fork_pages; }
  Capacity fork_footprint() const;
  uint32_t table_pages() const { return head_pages + fork_pages(); }

  // Tokens that fit when each further page of every head costs `row`.
  uint32_t tokens_held(Capacity row) const;

  // A compaction leaves a quarter of the context to grow into, and needs some gaps to close.
  uint32_t compacted_span() const { return context_tokens / 4 * 3; }
  uint32_t compacted_slots() const { return context_tokens / 3 * 2; }

  // A head's claim on a full archive, from 1 to kTopShare.
  static constexpr uint32_t kTopShare = 1U << 16U;
  uint32_t share(uint32_t head) const;

  bool weighs_novelty(uint32_t head) const;
  // The converter has then also learned which heads can do with almost no room.
  bool has_importance() const {
    return layers > 0 && decoder_->layers()->Get(decoder_layer_of(0))->importance() != nullptr;
  }
  const schema::Importance* importance(uint32_t head) const {
    return importance_of(*decoder_->layers()->Get(decoder_layer_of(head / kv_heads)),
                         head % kv_heads);
  }

  const schema::Decoder& decoder() const { return *decoder_; }
  CacheLayer layer(uint32_t index) const { return cache_layer(*decoder_, decoder_layer_of(index)); }
  std::span<const uint64_t> rope_frequencies(uint32_t layer_index) const {
    return thimble::rope_frequencies(*decoder_, layer(layer_index).rope_table);
  }

  // Between its own numbers and the decoder's.
  bool has_layer(uint32_t decoder_layer) const {
    return kLlamaOnly || (layer_bits_[decoder_layer / 32] >> decoder_layer % 32 & 1U) != 0;
  }
  uint32_t first_head(uint32_t decoder_layer) const;
  uint32_t decoder_layer_of(uint32_t layer_index) const;

  Options options;
  bool is_ring = false;
  float attention_scale = 1;
  uint32_t layers = 0;
  uint32_t kv_heads = 0;  // In a layer.
  uint32_t group = 0;     // Query heads to a KV head.
  uint32_t heads = 0;     // In all layers.
  uint32_t head_size = 0;
  uint32_t channels = 0;  // The head size, padded.
  uint32_t context_tokens = 0;
  uint32_t widest_window_tokens = 0;  // Zero unless every layer has a sliding window.
  Capacity int8_row;                  // A page for every head.
  Capacity int4_row;
  uint32_t least_chunks = 0;

  Capacity quota;
  uint32_t warm_pages = 1;
  uint32_t head_pages = 0;  // The most that one head ever holds.

 private:
  void take_layers(const schema::Decoder& model);
  bool has_every_layer() const { return kLlamaOnly || layers == decoder_->layers()->size(); }
  Capacity least_footprint() const;
  float raw_share(uint32_t head) const;

  const schema::Decoder* decoder_ = nullptr;
  std::array<uint32_t, kLlamaOnly ? 1 : kMaxLayers / 32> layer_bits_{};
  float top_raw_share_ = 0;
  uint64_t total_shares_ = 0;
};

}  // namespace thimble::kv
