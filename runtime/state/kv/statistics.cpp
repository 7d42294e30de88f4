#include "runtime/state/kv/statistics.h"

#include <algorithm>

#include "arena/checked.h"
#include "runtime/state/kv/compaction.h"

namespace thimble::kv {

thimble_cache_stats count_heads(const Cache& cache, uint32_t first_head, uint32_t heads) {
  thimble_cache_stats stats = THIMBLE_INIT(thimble_cache_stats);
  for (uint32_t index = first_head; index < first_head + heads; ++index) {
    const Head head = cache.head(index);
    for (const Tier tier : {pinned, archive, warm, hot}) {
      const kernels::PageRun run = head.pages(tier);
      for (uint32_t page = 0; page < run.count; ++page) {
        stats.tier_slots[tier] += run[page].slots;
        stats.tier_bytes[tier] += cache.pool().bytes(cache.pool().footprint_of(run.ids[page]));
      }
    }
    stats.requantized_slots += head.state().requantized_slots;
    // What leaves a ring is lost to no token.
    if (!cache.shape().is_ring) stats.evicted_slots += head.state().evicted_slots;
    stats.folds += head.state().compactions;
  }
  for (uint32_t tier = 0; tier < kTierCount; ++tier) {
    stats.slots += stats.tier_slots[tier];
    stats.bytes += stats.tier_bytes[tier];
  }
  count_kinds(cache, first_head, heads, {0, UINT64_MAX}, stats.kind_slots);
  stats.mean_slots = static_cast<double>(stats.slots) / std::max(heads, 1U);
  const uint64_t stream_pages =
      divide_up(cache.position() - cache.pins().prefix().first, kPageSlots);
  const uint64_t fp16_bytes = stream_pages * heads * cache.pool().bytes(kFp16Format.footprint());
  stats.saved_bytes = fp16_bytes - std::min(fp16_bytes, stats.bytes);
  return stats;
}

void add_rings(const Cache& rings, thimble_cache_stats& stats) {
  const thimble_cache_stats more = count_heads(rings, 0, rings.shape().heads);
  for (const Tier tier : {warm, hot}) {
    stats.tier_slots[tier] += more.tier_slots[tier];
    stats.tier_bytes[tier] += more.tier_bytes[tier];
  }
  stats.slots += more.slots;
  stats.bytes += more.bytes;
  stats.requantized_slots += more.requantized_slots;
  stats.saved_bytes += more.saved_bytes;
  stats.kind_slots[THIMBLE_KIND_TEXT] += more.slots;
}

void count_kinds(const Cache& cache, uint32_t first_head, uint32_t heads, Range positions,
                 uint64_t* kind_slots) {
  const uint64_t now = cache.position();
  const auto count = [&](Slot slot, uint64_t position) {
    if (positions.contains(position)) ++kind_slots[static_cast<size_t>(slot.tag().kind())];
  };
  for (uint32_t index = first_head; index < first_head + heads; ++index) {
    const Head head = cache.head(index);
    const kernels::PageRun prefix = head.pages(pinned);
    uint64_t position = cache.pins().prefix().first;
    for (uint32_t page = 0; page < prefix.count; ++page) {
      for (uint32_t slot = 0; slot < prefix[page].slots; ++slot)
        count({prefix[page], slot}, position++);
    }
    head.for_each_mutable_slot([&](Slot slot) { count(slot, now - slot.age(now)); });
  }
}

void list_slots(const Cache& cache, uint32_t head_index, RankedSlot* ranks,
                void (*visit)(void* context, thimble_slot& slot), void* context) {
  const Head head = cache.head(head_index);
  const uint64_t now = cache.position();
  uint64_t prefix_position = cache.pins().prefix().first;
  const auto report = [&](Slot slot, Tier tier) {
    thimble_slot shown{tier == pinned ? prefix_position++ : now - slot.age(now), tier,
                       slot.tag().pinned(), static_cast<int32_t>(slot.tag().kind())};
    visit(context, shown);
  };
  const auto report_in_place = [&](Tier tier) {
    const kernels::PageRun run = head.pages(tier);
    for (uint32_t page = 0; page < run.count; ++page) {
      for (uint32_t slot = 0; slot < run[page].slots; ++slot) report({run[page], slot}, tier);
    }
  };
  report_in_place(pinned);
  sort_archive(head, now - 1, ranks);
  for (uint32_t i = head.archive_slots(); i-- > 0;)
    report(head.archive_slot(ranks[i].index), archive);
  report_in_place(warm);
  report_in_place(hot);
}

}  // namespace thimble::kv
