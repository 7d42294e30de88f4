// Moving a cache's index out of it, and back. docs/snapshots.md specifies the order.
#include <algorithm>

#include "arena/checked.h"
#include "runtime/cache/cache.h"

namespace thimble::cache {

void Pins::transfer(Transfer& transfer) {
  transfer(prefix_, frames_, range_count_);
  transfer.check(frames_.protected_slots <= kLongestSpan);
  if (!transfer.check(range_count_ <= kMostRanges)) range_count_ = 0;
  transfer.array(ranges_.data(), range_count_);
  transfer.check(prefix_.first == 0 && prefix_.end >= kSinkSlots && prefix_.end <= kLongestSpan);
  for (const Range& range : std::span(ranges_).first(range_count_)) {
    transfer.check(prefix_.end <= range.first && range.first < range.end &&
                   range.end - range.first <= kLongestSpan);
  }
}

void Head::transfer(Transfer& transfer, const Pins& pins, uint64_t now) const {
  std::array<uint16_t, kTierCount> tier_pages = state_.tier_pages;
  transfer(tier_pages, state_.pinned_shift, state_.requantized_slots, state_.evicted_slots,
           state_.expired_slots, state_.folds);
  if (weighs_novelty() && now > 0) transfer.array(usual_key_, shape_.head_size);
  if (!transfer.reading()) return;

  const uint64_t most_pinned = 1 + pins.prefix_pages();
  const uint64_t most_pages =
      most_pinned + tier_pages[archive] + shape_.warm_pages + shape_.hot_pages;
  transfer.check(tier_pages[pinned] <= most_pinned && tier_pages[warm] <= shape_.warm_pages &&
                 tier_pages[hot] <= shape_.hot_pages &&
                 (tier_pages[archive] == 0 || most_pages <= shape_.head_pages) &&
                 most_pinned + shape_.warm_pages + shape_.hot_pages <= shape_.head_pages);
  transfer.check((tier_pages[hot] > 0 || now % kPageSlots == 0) && state_.evicted_slots <= now &&
                 state_.expired_slots <= state_.evicted_slots);
  if (!transfer.check(state_.pinned_shift <= now && span(pins, now) <= shape_.context_tokens))
    return;
  state_.tier_pages = tier_pages;
  std::fill_n(table_, pages().count, kNoPage);
}

void Cache::transfer_index(Transfer& transfer) {
  uint64_t division_start = division_.start();
  uint64_t division_end = division_.end();
  transfer(position_, ripe_position_, division_start, division_end);
  pins_.transfer(transfer);
  if (transfer.reading() &&
      transfer.check(position_ <= INT64_MAX && ripe_position_ <= position_ + shape_.ring_slots() &&
                     pins_fit(shape_, pins_))) {
    // A division that ends with this page will not be asked again, and may be of other pins.
    const uint64_t page_end = round_up(position_, kPageSlots);
    division_ = Division(page_end);
    if (division_end > page_end &&
        transfer.check(division_start <= position_ && division_start % kPageSlots == 0)) {
      division_ = division_from(division_start);
      transfer.check(division_.end() == division_end);
    }
  }
  for (uint32_t index = 0; transfer.ok() && index < shape_.heads; ++index)
    head(index).transfer(transfer, pins_, position_);
}

uint64_t Cache::most_index_bytes(const Shape& shape) {
  return 4 * sizeof(uint64_t) + sizeof(Pins) +
         uint64_t{shape.heads} * (sizeof(HeadState) + shape.head_size * sizeof(float));
}

}  // namespace thimble::cache
