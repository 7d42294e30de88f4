// Which slots leave a head. The tiered cache and a geometry model's cache both follow this rule.
//
// `Slots` is a view of the slots that may leave, which fill their pages from the front. It has:
//   pages(), size(), slot(index)
//   remove(index)        moves the last slot into the hole
//   state()              with the counts evicted_slots and expired_slots
//   distance(slot, now)  of two slots with equal scores, the further leaves first
//   kHalfLife, kNoveltyPower
//   merge(now, ranks, n) if it likes: it is shown the n that are about to leave by their scores
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "arena/checked.h"
#include "runtime/state/kv/policy.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// By default, special tokens are protected up to this share of the cache.
constexpr uint32_t kSlotsPerSpecial = 6;

struct EvictionRule {
  Policy policy;
  uint64_t most_slots;
  uint64_t least_evicted_slots;  // By score, since the head was empty.
  uint64_t window_start;         // Earlier positions expire. Zero means that there is no window.
  uint64_t protected_start;      // Special tokens from this position on leave only with the window.
  bool is_learned = false;       // The tags hold importance.
};

// A ratio of some slots, rounded down. It is in fixed point, to be exact for any count.
constexpr uint64_t share_of(uint64_t slots, float ratio) {
  constexpr uint32_t kBits = 24;
  const auto steps = static_cast<uint32_t>(ratio * (1U << kBits));
  return (slots >> kBits) * steps + ((slots & ((1U << kBits) - 1)) * steps >> kBits);
}

// Removes up to `count` slots, those with the lowest scores.
template <class Slots>
void evict_lowest(const Slots& slots, uint64_t now, const EvictionRule& rule, uint64_t count,
                  RankedSlot* ranks) {
  using kernels::kPageSlots;
  if (count == 0) return;
  const auto stays = [&](Slot slot) {
    return slot.tag().pinned() ||
           (slot.tag().kind() == Kind::special && now - slot.age(now) >= rule.protected_start);
  };

  // A heap of the lowest scores so far. Most slots are turned away at its top.
  const Policy policy = rule.policy;
  const bool is_learned = rule.is_learned;
  const kernels::PageRun run = slots.pages();
  const uint32_t size = slots.size();
  uint32_t chosen = 0;
  for (uint32_t first = 0; first < size; first += kPageSlots) {
    kernels::Page& page = run[first / kPageSlots];
    std::array<float, kPageSlots> scores;  // NOLINT(*-member-init): written before read.
    for (uint32_t i = 0; i < kPageSlots; ++i) {
      const Slot slot{page, i};
      const Evidence evidence{static_cast<float>(page.scores[i]),
                              exposure<Slots::kHalfLife>(slot.age(now), now), slot.tag().novelty(),
                              Slots::kNoveltyPower};
      scores[i] =
          is_learned ? learned_score(evidence, slot.age(now)) : eviction_score(policy, evidence);
    }
    for (uint32_t i = 0; i < std::min<uint32_t>(page.slots, size - first); ++i) {
      const RankedSlot ranked{std::bit_cast<uint32_t>(scores[i]), ~slots.distance({page, i}, now),
                              first + i};
      if ((chosen == count && !(ranked < ranks[0])) || stays({page, i})) continue;
      if (chosen == count) std::pop_heap(ranks, ranks + chosen--);
      ranks[chosen++] = ranked;
      std::push_heap(ranks, ranks + chosen);
    }
  }

  // From the back, so that the slot which fills a hole is never one that is leaving.
  for (uint32_t i = 0; i < chosen; ++i) ranks[i].rank = ~ranks[i].index;
  sort_ranks(ranks, chosen);
  if constexpr (requires { slots.merge(now, ranks, chosen); }) slots.merge(now, ranks, chosen);
  for (uint32_t i = 0; i < chosen; ++i) slots.remove(ranks[i].index);
  slots.state().evicted_slots += chosen;
}

// Evicts for the ratio, then drops what has left the window, then evicts what is still over budget.
// `ranks` has room for as many slots as must leave.
template <class Slots>
void evict(const Slots& slots, uint64_t now, const EvictionRule& rule, RankedSlot* ranks) {
  auto& state = slots.state();
  const auto owed_to_ratio = [&] {
    return saturating_subtract(rule.least_evicted_slots, state.evicted_slots - state.expired_slots);
  };
  if (rule.window_start > 0) {
    evict_lowest(slots, now, rule, owed_to_ratio(), ranks);
    for (uint32_t index = slots.size(); index-- > 0;) {
      const Slot slot = slots.slot(index);
      if (now - slot.age(now) >= rule.window_start || slot.tag().pinned()) continue;
      slots.remove(index);
      ++state.evicted_slots;
      ++state.expired_slots;
    }
  }
  const uint64_t over_room = saturating_subtract(slots.size(), rule.most_slots);
  evict_lowest(slots, now, rule, std::max(over_room, owed_to_ratio()), ranks);
}

}  // namespace thimble::kv
