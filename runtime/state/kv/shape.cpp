#include "runtime/state/kv/shape.h"

#include <algorithm>

#include "arena/checked.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {
namespace {

// The smallest rings, and the slots that a compaction must keep, do not fit in a shorter context.
constexpr uint32_t kShortestContextTokens = 128;

// Even the smallest cache can pin a short system prompt.
constexpr uint32_t kLeastSparePages = 2;

// The warm ring has a page for each of these that a head's chunks reach. It grows with the cache,
// since in a small one every byte is worth more in the archive. That holds the more with learned
// importance, which can judge a young slot.
using WarmPageThresholds = std::array<uint8_t, kMostWarmPages>;
constexpr WarmPageThresholds kLearnedThresholds = {0, 40, 48};
constexpr WarmPageThresholds kPlainThresholds = {0, 24, 40};

uint32_t usable_context(const schema::Decoder& model, uint32_t fork_pages) {
  const uint32_t trained = std::min(model.context_tokens(), kLongestSpan);
  // Nothing is compacted during a temporary fork, so it needs positions to spare: for a question
  // and a usual reply.
  const uint32_t spare = fork_pages > 0 ? std::min(640U, trained / 8) : 0;
  return std::max(trained - spare, kShortestContextTokens) / kPageSlots * kPageSlots;
}

uint32_t widest_window(const Shape& shape) {
  uint32_t widest = 0;
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    const uint32_t window = shape.layer(layer).window_tokens;
    if (window == 0) return 0;
    widest = std::max(widest, window);
  }
  return widest;
}

// Where every layer slides, the tiered cache can hold less than the window, which may be long. And
// a model of format 1 keeps the bits that it has always given.
bool has_rings(const schema::Decoder& model) {
  if (kLlamaOnly || is_format_1(model)) return false;
  for (uint32_t index = 0; index < model.layers()->size(); ++index) {
    const CacheLayer layer = cache_layer(model, index);
    if (layer.kv_heads > 0 && layer.window_tokens == 0) return true;
  }
  return false;
}

}  // namespace

Shape::Shape(const schema::Decoder& model, const Options& chosen)
    : options(chosen), context_tokens(usable_context(model, fork_pages())) {
  take_layers(model);
  widest_window_tokens = widest_window(*this);
  for (uint32_t head = 0; head < heads; ++head) {
    int8_row = int8_row + int8_format(head / kv_heads).footprint();
    int4_row = int4_row + int4_format(head / kv_heads).footprint();
    top_raw_share_ = std::max(top_raw_share_, raw_share(head));
  }
  for (uint32_t head = 0; head < heads; ++head) total_shares_ += share(head);
  least_chunks = static_cast<uint32_t>(least_footprint().chunks);
  *this = with_chunks(least_chunks);
}

Shape Shape::rings() const {
  Shape shape;
  shape.options = {.tiered = options.tiered, .policy = Policy::window};
  shape.is_ring = true;
  shape.take_layers(*decoder_);
  for (uint32_t index = 0; index < shape.layers; ++index) {
    const uint32_t pages = ring_warm_pages(shape.layer(index).window_tokens);
    const Capacity head =
        shape.hot_format(index).footprint() + shape.int8_format(index).footprint() * pages;
    shape.quota = shape.quota + head * shape.kv_heads;
    shape.head_pages = std::max(shape.head_pages, kHotPages + pages);
  }
  return shape;
}

void Shape::take_layers(const schema::Decoder& model) {
  decoder_ = &model;
  attention_scale = model.attention_scale();
  kv_heads = model.kv_heads();
  head_size = model.head_size();
  layers = kLlamaOnly ? model.layers()->size() : 0;
  const bool sliding_apart = has_rings(model);
  for (uint32_t index = 0; !kLlamaOnly && index < model.layers()->size(); ++index) {
    const CacheLayer one = cache_layer(model, index);
    if (one.kv_heads == 0 || is_ring != (sliding_apart && one.window_tokens > 0)) continue;
    layer_bits_[index / 32] |= 1U << index % 32;
    ++layers;
    kv_heads = one.kv_heads;
    head_size = one.head_size;
  }
  group = model.query_heads() / kv_heads;
  heads = layers * kv_heads;
  channels = round_up(head_size, 16U);
}

uint32_t Shape::first_head(uint32_t decoder_layer) const {
  if (has_every_layer()) return decoder_layer * kv_heads;
  uint32_t earlier = 0;
  for (uint32_t index = 0; index < decoder_layer; ++index) earlier += has_layer(index) ? 1 : 0;
  return earlier * kv_heads;
}

uint32_t Shape::decoder_layer_of(uint32_t layer_index) const {
  if (has_every_layer()) return layer_index;
  uint32_t index = 0;
  while (!has_layer(index) || layer_index-- > 0) ++index;
  return index;
}

Shape Shape::with_chunks(uint32_t chunks) const {
  // Records and tables are sized for the smallest rings, which leave room for the most pages.
  Shape shape = *this;
  if (!kLlamaOnly && layers == 0) return shape;
  shape.warm_pages = 1;
  const Capacity fixed = shape.fixed_footprint();
  const uint64_t spare_pages = (chunks - fixed.chunks) * heads / int4_row.chunks;
  shape.quota = {chunks, fixed.pages + spare_pages};

  const uint32_t fixed_head_pages = 1 + kHotPages + kMostWarmPages;
  // Levels are rounded, and staggered from head to head.
  const uint64_t top_head_pages = divide_up(spare_pages * kTopShare, total_shares_) + 2;
  const uint32_t context_pages = context_tokens / kPageSlots + 3;  // Three may be partly filled.
  shape.head_pages =
      static_cast<uint32_t>(std::min<uint64_t>(fixed_head_pages + top_head_pages, context_pages));

  const WarmPageThresholds& thresholds = has_importance() ? kLearnedThresholds : kPlainThresholds;
  for (uint32_t pages = 2; pages <= kMostWarmPages; ++pages) {
    Shape larger = shape;
    larger.warm_pages = pages;
    if (chunks / heads >= thresholds[pages - 1] && larger.ring_slots() <= context_tokens / 4 &&
        (options.window_tokens == 0 || larger.ring_slots() <= options.window_tokens) &&
        larger.least_footprint().fits_in(shape.quota)) {
      shape = larger;
    }
  }
  return shape;
}

uint32_t Shape::most_useful_chunks() const {
  const uint64_t chunks =
      (hot_row() * (1 + kHotPages) + int8_row * (context_tokens / kPageSlots + 1)).chunks;
  return static_cast<uint32_t>(std::min<uint64_t>(chunks, INT32_MAX));
}

PageFormat Shape::quantized_format(uint32_t layer_index, Precision values) const {
  return {layer(layer_index).fp16_keys ? Precision::fp16 : Precision::int8, values};
}

PageFormat Shape::int8_format(uint32_t layer_index) const {
  return options.tiered ? quantized_format(layer_index, Precision::int8) : kFp16Format;
}

PageFormat Shape::int4_format(uint32_t layer_index) const {
  return options.tiered ? quantized_format(layer_index, Precision::int4) : kFp16Format;
}

// Importance comes with calibrated weights, whose rounding dwarfs that of an INT8 page. Such a page
// is quicker to attend to, and leaves more room for the archive.
PageFormat Shape::hot_format(uint32_t layer_index) const {
  return has_importance() ? int8_format(layer_index) : kFp16Format;
}

PageFormat Shape::sink_format(uint32_t layer_index) const {
  PageFormat format = hot_format(layer_index);
  format.slots = kSinkSlots;
  return format;
}

Capacity Shape::fixed_footprint() const {
  return sink_row() + hot_row() * kHotPages + int8_row * warm_pages;
}

// Beside the anchor, a page for special tokens.
Capacity Shape::least_footprint() const {
  return fixed_footprint() +
         int8_row * std::max(kLeastSparePages, divide_up(options.anchor_tokens, kPageSlots) + 1);
}

Capacity Shape::fork_footprint() const {
  return fork_pages() == 0 ? Capacity{} : hot_row() + int8_row * (fork_pages() - 1);
}

uint32_t Shape::tokens_held(Capacity row) const {
  if (!kLlamaOnly && layers == 0) return context_tokens + kPageSlots;
  const Capacity fixed = fixed_footprint();
  const uint64_t rows =
      std::min((quota.chunks - fixed.chunks) / row.chunks, (quota.pages - fixed.pages) / row.pages);
  return ring_slots() + static_cast<uint32_t>(rows) * kPageSlots;
}

uint32_t Shape::share(uint32_t head) const {
  // The caller may have given all the shares to layers that are not in this cache.
  if (top_raw_share_ == 0) return kTopShare;
  return std::max(1U, static_cast<uint32_t>(raw_share(head) / top_raw_share_ * kTopShare));
}

bool Shape::weighs_novelty(uint32_t head) const {
  return options.policy == Policy::novel_mean &&
         layer(head / kv_heads).retrieval_scores[head % kv_heads] >= kRetrievalHeadScore;
}

float Shape::raw_share(uint32_t head) const {
  const auto score = [&](uint32_t kv_head) {
    return is_scored(options.policy) ? layer(head / kv_heads).retrieval_scores[kv_head] : 1.0F;
  };
  if (options.layer_shares.empty()) return score(head % kv_heads);
  float layer_score = 0;
  for (uint32_t kv_head = 0; kv_head < kv_heads; ++kv_head) layer_score += score(kv_head);
  return options.layer_shares[decoder_layer_of(head / kv_heads)] *
         (score(head % kv_heads) / layer_score);
}

}  // namespace thimble::kv
