#include "runtime/state/kv/budgets.h"

#include <algorithm>

#include "arena/checked.h"
#include "runtime/compute/bisect.h"
#include "runtime/state/kv/eviction_rule.h"

namespace thimble::kv {
namespace {

// No step of a prefill may cross from one period to the next, so while the cache is short of room
// a period is as long as a usual step.
constexpr uint32_t kPeriodPages = 4;

// The archive that a head would have, with unlimited room, while it writes the page at `position`.
uint32_t unlimited_archive_pages(const Shape& shape, const Pins& pins, uint64_t position) {
  const uint64_t start =
      std::max(pins.frames().window_start, window_start(position, shape.widest_window_tokens));
  const uint64_t end = saturating_subtract(position + kPageSlots, shape.ring_slots());
  // Of what the ratio has taken, there is no telling how much lay within the window.
  const uint64_t slots =
      start > pins.prefix().end
          ? saturating_subtract(end, start) + pins.marked_below(start)
          : saturating_subtract(end, pins.prefix().end + ratio_evictions(shape, pins, position));
  const uint64_t pages = divide_up(slots, kPageSlots);
  const uint64_t others = 1 + pins.prefix_pages() + kHotPages + shape.warm_pages;
  return static_cast<uint32_t>(std::min(pages, saturating_subtract(shape.head_pages, others)));
}

}  // namespace

uint64_t ratio_evictions(const Shape& shape, const Pins& pins, uint64_t position) {
  const uint64_t written = saturating_subtract(
      position, pins.prefix().end + pins.marked_below(position) + pins.frames().protected_slots);
  return share_of(written, shape.options.evict_ratio);
}

uint32_t compacted_archive_pages(const Shape& shape, const Pins& pins) {
  const uint64_t others = shape.ring_slots() + pins.prefix().end - pins.prefix().first;
  return static_cast<uint32_t>(saturating_subtract(shape.compacted_slots(), others) / kPageSlots);
}

Budgets::Budgets(const Shape& shape, const Pins& pins, std::span<const uint32_t> shares,
                 uint64_t position, uint64_t archive_position)
    : shares_(shares), start_(position), least_pages_(static_cast<uint32_t>(pins.marked_pages())) {
  // A head with no archive loses the later tokens that serve as its sinks, and the text falls
  // apart. Only learned shares are so uneven as to leave it none.
  if (shape.has_importance()) first_share_ = Shape::kTopShare;
  const uint64_t context_pages_left =
      saturating_subtract(shape.context_tokens, position - pins.prefix().first) / kPageSlots;
  const auto wanted_after = [&](uint64_t pages) {
    uint32_t wanted = unlimited_archive_pages(
        shape, pins, std::max(position + (pages - 1) * kPageSlots, archive_position));
    if (context_pages_left == 0) wanted = std::min(wanted, compacted_archive_pages(shape, pins));
    return std::max(wanted, least_pages_);
  };
  const Capacity reserved = shape.fixed_footprint() + shape.int8_row * pins.prefix_pages();
  const auto longest_fitting = [&](Capacity row, uint64_t most_pages) {
    return last_passing<uint64_t>(0, most_pages, [&](uint64_t pages) {
      return (reserved + row * wanted_after(pages)).fits_in(shape.quota);
    });
  };

  // A period ends exactly where room runs out, so nothing is requantized or evicted early.
  uint64_t period_pages = longest_fitting(shape.int8_row, context_pages_left);
  if (period_pages == 0) period_pages = longest_fitting(shape.int4_row, kPeriodPages);
  const bool all_fit = period_pages > 0;
  if (!all_fit) period_pages = kPeriodPages;
  end_ = position + period_pages * kPageSlots;
  wanted_pages_ = wanted_after(period_pages);

  if (all_fit) {
    const uint64_t spare_chunks =
        shape.quota.chunks - (reserved + shape.int4_row * wanted_pages_).chunks;
    const uint64_t extra_int8_chunks = shape.int8_row.chunks - shape.int4_row.chunks;
    if (extra_int8_chunks > 0)
      int8_pages_ = static_cast<uint32_t>(spare_chunks / extra_int8_chunks);
    return;
  }
  level_ = last_passing<uint64_t>(0, kEndlessLevel - 1, [&](uint64_t level) {
    level_ = level;
    Capacity room = reserved;
    for (uint32_t first = 0; first < shape.heads; first += shape.kv_heads) {
      const Capacity page = shape.int4_format(first / shape.kv_heads).footprint();
      for (uint32_t head = first; head < first + shape.kv_heads; ++head) {
        room = room + page * archive_pages(head);
      }
    }
    return room.fits_in(shape.quota);
  });
}

uint32_t Budgets::archive_pages(uint32_t head) const {
  // Heads with equal shares would all step at one level, and leave up to a page each unused.
  const uint32_t stagger = head * ((1U << kLevelBits) / static_cast<uint32_t>(shares_.size()));
  const auto filled_by = [&](uint32_t share) { return (level_ * share + stagger) >> kLevelBits; };
  const uint64_t filled =
      std::max(filled_by(shares_[head]), std::min<uint64_t>(filled_by(first_share_), 1));
  return static_cast<uint32_t>(std::min<uint64_t>(wanted_pages_, least_pages_ + filled));
}

}  // namespace thimble::kv
