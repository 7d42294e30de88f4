#include "runtime/state/kv/snapshot_pages.h"

#include <algorithm>
#include <utility>

#include "arena/checked.h"
#include "runtime/state/kv/ageing.h"
#include "runtime/state/kv/eviction.h"
#include "runtime/state/kv/validation.h"

namespace thimble::kv {
namespace {

using kernels::Page;

// Where a page was, in the table of the head that saved it.
struct SavedPlace {
  Tier tier;
  uint32_t index;
  uint32_t tier_pages;
};

void transfer_format(Transfer& transfer, Page& page) {
  transfer(page.key_precision, page.value_precision, page.capacity, page.slots);
}

void transfer_slots(Transfer& transfer, const LoosePage& loose) {
  Page& page = loose.record();
  transfer(page.key_scales, page.value_scales, page.scores, page.positions, page.tags);
  transfer.array(loose.data().data(), loose.data().size());
}

// Format 1 has the sinks and the hot pages in FP16, whatever the model.
PageFormat own_format(PageFormat saved, SavedPlace place, const Head& head) {
  const bool sinks = place.tier == pinned && place.index == 0;
  if (sinks && saved == PageFormat{.slots = kSinkSlots})
    return head.shape().sink_format(head.layer());
  return place.tier == hot && saved == kFp16Format ? head.shape().hot_format(head.layer()) : saved;
}

bool format_belongs(const Page& page, SavedPlace place, const Cache& cache, const Head& head) {
  const PageFormat format = own_format(format_of(page), place, head);
  const PageFormat int8 = cache.shape().int8_format(head.layer());
  const bool last = place.index + 1 == place.tier_pages;
  const bool filled =
      page.slots == page.capacity || (last && page.slots > 0 && page.slots < page.capacity);
  switch (place.tier) {
    case pinned:
      return filled &&
             format == (place.index == 0 ? cache.shape().sink_format(head.layer()) : int8);
    case archive: {
      const kernels::PageRun before = head.pages(archive);
      const bool follows_int8 = before.count > 0 && format_of(before[before.count - 1]) == int8;
      return filled && (format == int8 ||
                        (format == cache.shape().int4_format(head.layer()) && !follows_int8));
    }
    case warm: return format == int8 && page.slots > 0 && page.slots <= kPageSlots;
    case hot: break;
  }
  return format == cache.shape().hot_format(head.layer()) &&
         page.slots == (last ? (cache.position() - 1) % kPageSlots + 1 : kPageSlots);
}

// A hot page may be cooled as soon as the next arrives, and its ages say where its slots then go.
bool ages_belong(Page& page, SavedPlace place, const Cache& cache, const Head& head) {
  if (place.tier != hot) return true;
  const uint64_t now = cache.position();
  const uint64_t start =
      round_up(now, kPageSlots) - uint64_t{place.tier_pages - place.index} * kPageSlots;
  for (uint32_t slot = 0; slot < page.slots; ++slot) {
    if (Slot{page, slot}.age(now) != now - start - slot) return false;
  }
  const uint64_t prefix_end = cache.pins().prefix().end;
  const bool only_pinned_before = head.pages().count == head.pages(pinned).count;
  return place.index > 0 || (start <= now && head.pinned_slots() == std::min(prefix_end, start) &&
                             (start >= prefix_end || only_pinned_before));
}

// The page may come from a cache with larger rings or a larger archive.
void adopt(const Head& head, Tier tier, const LoosePage& page, const Pins& pins, uint64_t now,
           const HeadBudget& budget) {
  std::array<RankedSlot, kPageSlots> ranks;  // NOLINT(*-member-init): written before read.
  const bool cools = tier == hot && head.count(hot) > 0;  // Format 1 had two hot pages.
  if ((tier == warm || cools) && head.count(warm) == head.shape().warm_pages) {
    archive_oldest_warm_page(head);
    shrink_archive(head, now, budget, ranks.data());
  }
  cools ? cool_hot_page(head, pins, now) : head.push_page(tier, format_of(page.record()));
  head.pool().rewrite(head.last_page_id(tier), page.record(), page.data(), head.state().cursors);
  if (tier == archive) shrink_archive(head, now, budget, ranks.data());
}

}  // namespace

void write_pages(const Cache& cache, Transfer& out, LoosePage& loose) {
  cache.for_each_page([&](const Head& head, uint32_t index) {
    if (!out.ok()) return;
    loose.fetch(head.page_id(index));
    loose.convert(format_of(loose.record()));
    transfer_format(out, loose.record());
    transfer_slots(out, loose);
  });
}

void read_pages(Cache& cache, Transfer& in, const Shape& saved, Capacity room, LoosePage& loose) {
  bool fits_whole = room.fits_in(cache.shape().quota);
  for (uint32_t index = 0; index < cache.shape().heads; ++index)
    fits_whole = fits_whole && cache.head(index).pages().count <= cache.shape().head_pages;
  cache.resize_from(saved, fits_whole);

  const auto read_page = [&](const Head& own, SavedPlace place, const HeadBudget& most) {
    Page& page = loose.record();
    transfer_format(in, page);
    const PageFormat format = format_of(page);
    if (!in.check(format_belongs(page, place, cache, own) && format.footprint().fits_in(room)))
      return;
    room = room.less(format.footprint());
    const uint8_t slots = page.slots;
    loose.start(format);
    page.slots = slots;
    transfer_slots(in, loose);
    if (!in.check(ages_belong(page, place, cache, own))) return;
    if (const PageFormat wanted = own_format(format, place, own); wanted != format)
      loose.convert(wanted);
    adopt(own, place.tier, loose, cache.pins(), cache.position(), most);
  };
  for (uint32_t index = 0; in.ok() && index < cache.shape().heads; ++index) {
    const Head own = cache.head(index);
    HeadBudget most = fits_whole ? kNoBudget : cache.head_budget(index);
    most.least_evicted_slots = 0;
    const auto tier_pages = std::exchange(own.state().tier_pages, {});
    for (const Tier tier : {pinned, archive, warm, hot}) {
      for (uint32_t page = 0; in.ok() && page < tier_pages[tier]; ++page)
        read_page(own, {tier, page, tier_pages[tier]}, most);
    }
  }
  if (!in.ok()) return;
  if (!fits_whole || !keeps_to_budgets(cache)) cache.end_period();
  in.check(is_valid(cache));
}

}  // namespace thimble::kv
