#include "runtime/state/kv/ageing.h"

#include <algorithm>

#include "platform/port.h"
#include "runtime/state/kv/eviction.h"

namespace thimble::kv {

using kernels::Page;

void age(const Head& head, const Pins& pins, uint64_t now, const HeadBudget& budget,
         RankedSlot* ranks) {
  // Room is made before it is taken, so the head is never over its budget.
  if (head.count(warm) == head.shape().warm_pages && head.count(hot) > 0)
    archive_oldest_warm_page(head);
  trim(head, now, budget, ranks);
  if (head.count(hot) == 0) return head.push_hot_page();
  cool_hot_page(head, pins, now);
  head.last_page(hot).slots = 0;
}

void archive_oldest_warm_page(const Head& head) {
  Page* unfilled = head.count(archive) > 0 ? &head.last_page(archive) : nullptr;
  --head.state().tier_pages[warm];
  ++head.state().tier_pages[archive];
  const Page& arrival = head.last_page(archive);
  if (unfilled == nullptr) return;
  for (uint32_t left = arrival.slots; left > 0 && unfilled->slots < kPageSlots; --left) {
    head.move_to_end({head.last_page(archive), left - 1}, *unfilled);
    head.pop_slot(archive);
  }
}

void cool_hot_page(const Head& head, const Pins& pins, uint64_t now) {
  Page& page = head.last_page(hot);
  const PageFormat int8 = head.shape().int8_format(head.layer());
  uint32_t slot = 0;
  for (; slot < kPageSlots && now - Slot{page, slot}.age(now) < pins.prefix().end; ++slot) {
    if (head.count(pinned) == 0 ||
        head.last_page(pinned).slots == head.last_page(pinned).capacity) {
      head.push_page(pinned,
                     head.count(pinned) == 0 ? head.shape().sink_format(head.layer()) : int8);
    }
    page.scores[slot] = 0;  // It tells of later tokens, and the page may be shared.
    THIMBLE_ASSERT(head.last_page(pinned).sharers == 0);
    head.move_to_end({page, slot}, head.last_page(pinned));
  }
  if (slot < kPageSlots) cool_into_warm_page(head, slot);
}

void cool_into_warm_page(const Head& head, uint32_t first_slot) {
  Page& page = head.last_page(hot);
  const PageFormat int8 = head.shape().int8_format(head.layer());
  if (first_slot == 0 && format_of(page) == int8) {
    --head.state().tier_pages[hot];
    ++head.state().tier_pages[warm];
    return head.push_hot_page();
  }
  head.push_page(warm, int8);
  Page& cooled = head.last_page(warm);
  if (first_slot == 0 && int8 == PageFormat{Precision::int8, Precision::int8}) {
    quantize_page(head.pool().kernels(), head.pool().memory(), page, cooled);
    head.state().requantized_slots += kPageSlots;
    return;
  }
  for (uint32_t slot = first_slot; slot < kPageSlots; ++slot)
    head.move_to_end({page, slot}, cooled);
}

void rescale(const Head& head, uint64_t now) {
  const uint32_t halvings =
      reduction_of(head.shape().options.policy) == kernels::Reduction::sum ? 1 : 0;
  head.for_each_mutable_slot([&](Slot slot) {
    slot.page.scores[slot.index] >>= halvings;
    slot.page.positions[slot.index] =
        static_cast<uint32_t>(now) - std::min(slot.age(now), kOldestAge);
  });
}

}  // namespace thimble::kv
