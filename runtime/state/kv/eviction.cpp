#include "runtime/state/kv/eviction.h"

#include <algorithm>

#include "runtime/state/kv/eviction_rule.h"
#include "runtime/state/kv/merging.h"

namespace thimble::kv {
namespace {

// A head's archive, as the eviction rule takes it.
struct Archive {
  static constexpr uint32_t kHalfLife = kHalfLifeTokens;
  static constexpr uint32_t kNoveltyPower = kTextNoveltyPower;

  kernels::PageRun pages() const { return head.pages(archive); }
  uint32_t size() const { return head.archive_slots(); }
  Slot slot(uint32_t index) const { return head.archive_slot(index); }
  void remove(uint32_t index) const { head.remove_archive_slot(index); }
  HeadState& state() const { return head.state(); }
  static uint32_t distance(Slot slot, uint64_t now) { return slot.tag().distance(now); }
  void merge(uint64_t now, RankedSlot* ranks, uint32_t leaving) const {
    if (!kLlamaOnly && merges) merge_leaving(head, now, ranks, leaving);
  }

  const Head& head;
  bool merges;
};

}  // namespace

void trim(const Head& head, uint64_t now, const HeadBudget& budget, RankedSlot* ranks) {
  shrink_archive(head, now, budget, ranks,
                 std::max(budget.frames.window_start, window_start(now, head.window_tokens())),
                 head.shape().options.merges);
}

void shrink_archive(const Head& head, uint64_t now, const HeadBudget& budget, RankedSlot* ranks,
                    uint64_t first_kept, bool merges) {
  const EvictionRule rule{head.shape().options.policy,   uint64_t{budget.pages} * kPageSlots,
                          budget.least_evicted_slots,    first_kept,
                          budget.frames.protected_start, head.importance() != nullptr};
  evict(Archive{head, merges}, now, rule, ranks);
  // Only a forged snapshot has more slots that must stay than room for them.
  for (; head.archive_slots() > rule.most_slots; ++head.state().evicted_slots)
    head.pop_slot(archive);

  // INT4 pages come first, so a slot that fills a hole never needs more precision than it has.
  const kernels::PageRun run = head.pages(archive);
  for (uint32_t end = run.count - std::min(run.count, budget.int8_pages); end > 0; --end) {
    if (run[end - 1].value_precision != Precision::int8) break;
    head.state().requantized_slots += run[end - 1].slots;
    head.pool().requantize_to_int4(run.ids[end - 1], head.state().cursors);
  }
}

}  // namespace thimble::kv
