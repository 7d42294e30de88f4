#include "runtime/state/kv/cache.h"

#include <algorithm>
#include <utility>

#include "arena/checked.h"
#include "runtime/state/kv/ageing.h"
#include "runtime/state/kv/compaction.h"
#include "runtime/state/kv/eviction.h"
#include "runtime/state/kv/fork.h"
#include "runtime/state/kv/window_ring.h"

namespace thimble::kv {
namespace {

// As a snapshot has it.
struct SavedPeriod {
  uint64_t archive_position = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

}  // namespace

Cache::Cache(Arena& arena, const Shape& shape, PagePool& pool, const uint64_t& position)
    : shape_(shape),
      pool_(pool),
      position_(position),
      states_(arena.take<HeadState>(Purpose::cache_index, std::max(shape.heads, 1U))),
      tables_(
          arena.take<uint32_t>(Purpose::cache_index, uint64_t{shape.heads} * shape.table_pages())),
      shares_(arena.take<uint32_t>(Purpose::cache_index, shape.heads)),
      weighs_novelty_(arena.take<bool>(Purpose::cache_index, shape.heads)),
      mean_keys_(arena.take<float>(Purpose::cache_index, uint64_t{shape.heads} * shape.channels)) {
  if (!arena.placing()) return;
  new (states_) HeadState;  // It says whether a hot page is open, even if there are no heads.
  for (uint32_t index = 0; index < shape.heads; ++index) {
    new (&states_[index]) HeadState;
    shares_[index] = shape.share(index);
    weighs_novelty_[index] = shape.weighs_novelty(index);
  }
}

Head Cache::head(uint32_t index) const {
  return {shape_,
          pool_,
          index,
          states_[index],
          tables_ + size_t{index} * shape_.table_pages(),
          weighs_novelty_[index] ? mean_keys_ + size_t{index} * shape_.channels : nullptr,
          fork_view_};
}

void Cache::reset() {
  for (uint32_t index = 0; index < shape_.heads; ++index) head(index).release();
  pins_ = Pins(position_);
  budgets_ = Budgets();
  archive_position_ = 0;
  fork_view_ = ForkView::no_fork;
}

bool Cache::renew_budgets() {
  if (is_forked() || position_ < budgets_.end()) return false;
  budgets_ = budgets_from(position_);
  return true;
}

HeadBudget Cache::budget(uint32_t head_index, uint64_t now, bool compacted) const {
  uint32_t pages = budgets_.archive_pages(head_index);
  if (compacted) pages = std::min(pages, compacted_archive_pages(shape_, pins_));
  return {pages, budgets_.int8_pages(), ratio_evictions(shape_, pins_, now), pins_.frames()};
}

void Cache::trim(uint32_t head_index, RankedSlot* ranks) const {
  HeadBudget most = head_budget(head_index);
  // The ratio waits for maintain, when the page that is about to be archived can compete too.
  // But it comes before the window's cut.
  if (pins_.frames().window_start == 0) most.least_evicted_slots = 0;
  kv::trim(head(head_index), position_, most, ranks);
}

bool Cache::compaction_is_due(uint32_t head_index, uint64_t now) const {
  const uint64_t span = head(head_index).span(pins_, now);
  if (span + kPageSlots > shape_.context_tokens) return true;

  // Every head would reach the limit on the same token. A compaction cuts a head to two thirds of
  // the context; once the cache is losing that much anyway, they take turns instead, each a little
  // early.
  const bool lossy = budgets_.is_full() || shape_.options.evict_ratio >= 1.0F / 3 ||
                     states_[head_index].compactions > 0;
  const uint32_t turns = (shape_.context_tokens - shape_.compacted_span()) / kPageSlots;
  return lossy && span > shape_.compacted_span() && (now / kPageSlots + head_index) % turns == 0;
}

void Cache::maintain(uint32_t head_index, uint64_t now, RankedSlot* ranks) const {
  const Head own = head(head_index);
  if (is_forked()) return open_fork_page(own);
  if (!kLlamaOnly && shape_.is_ring) return slide(own);
  const bool compacting = compaction_is_due(head_index, now);
  age(own, pins_, now, budget(head_index, now, compacting || own.state().compactions > 0), ranks);
  if (compacting) compact(own, pins_, now, ranks);
  if (now % kHalfLifeTokens == 0) rescale(own, now);
}

Capacity Cache::footprint() const {
  Capacity held;
  for (uint32_t index = 0; index < shape_.heads; ++index) held = held + head(index).footprint();
  return held;
}

uint32_t Cache::most_pages() const {
  uint32_t pages = 0;
  for (uint32_t index = 0; index < shape_.heads; ++index)
    pages = std::max(pages, head(index).pages().count);
  return pages;
}

Capacity Cache::most_growth(uint32_t tokens) const {
  const uint64_t new_pages =
      divide_up(position_ + tokens, kPageSlots) - divide_up(position_, kPageSlots);
  if (new_pages == 0) return {};
  if (is_forked()) {
    const uint32_t held = states_->tier_pages[hot] - kHotPages;
    return held == 0 ? shape_.fork_footprint() : shape_.int8_row * (shape_.fork_pages() - held);
  }
  const uint32_t unopened = kHotPages - states_->tier_pages[hot];
  Capacity growth = shape_.int8_row * new_pages + shape_.hot_row() * unopened;
  // The end of the prefix splits a page in two, and its start does too.
  if (hot_start() < pins_.prefix().end) growth = growth + shape_.int8_row + shape_.sink_row();

  return growth.at_most(shape_.quota.less(footprint()));
}

uint64_t Cache::evicted_slots() const {
  uint64_t evicted = 0;
  for (uint32_t index = 0; index < shape_.heads; ++index) evicted += states_[index].evicted_slots;
  if (!is_forked()) return evicted;
  // While a fork lasts, the pages of its own that have made way count too.
  const uint64_t opened = divide_up(position_, kPageSlots) - divide_up(fork_start_, kPageSlots);
  return evicted +
         (opened - std::min<uint64_t>(opened, shape_.fork_pages())) * kPageSlots * shape_.heads;
}

Result<Pins> Cache::checked(Pins pins, Range range, uint64_t hot_start) const {
  THIMBLE_TRY(pins.add(range, hot_start));
  THIMBLE_TRY(check_context(shape_, pins));
  return pins;
}

bool Cache::holds_all_of(Range range, Precision least) const {
  const Range past{std::max(range.first, pins_.prefix().end), std::min(range.end, position_)};
  if (past.first >= past.end) return true;
  for (uint32_t index = 0; index < shape_.heads; ++index) {
    uint64_t held = 0;
    head(index).for_each_mutable_slot([&](Slot slot) {
      if (past.contains(position_ - slot.age(position_)) && slot.page.value_precision <= least)
        ++held;
    });
    if (held < past.end - past.first) return false;
  }
  return true;
}

void Cache::shorten_prefix(uint64_t end) {
  Pins pins = pins_;
  pins.shorten_prefix(std::max(end, position_));
  set_pins(pins);
}

void Cache::unpin_from(uint64_t position) {
  Pins pins = pins_;
  pins.drop_from(position);
  set_pins(pins);
}

// A period that ended for no reason would set the sequence apart from one that ran unbroken.
void Cache::set_pins(const Pins& pins) {
  const auto extent = [](const Pins& some) {
    return std::pair(some.prefix().end, some.marked_below(UINT64_MAX));
  };
  if (extent(pins) != extent(pins_)) end_period();
  pins_ = pins;
}

bool Cache::can_keep(const FrameBounds& frames) const {
  Pins pins = pins_;
  pins.set_frames(frames);
  return pins_fit(shape_, pins) && check_context(shape_, pins).ok();
}

void Cache::set_frames(const FrameBounds& frames) {
  const FrameBounds& before = pins_.frames();
  if (frames.window_start != before.window_start ||
      frames.protected_slots != before.protected_slots)
    end_period();
  pins_.set_frames(frames);
}

Status Cache::pin(Range range) {
  const Result<Pins> pins = pins_with(range);
  THIMBLE_TRY(pins.status());
  if (!pins_fit(shape_, *pins)) return {Code::budget, "the cache is too small for what is pinned"};
  if (!holds_all_of(range, Precision::int4))
    return {Code::wrong_state, "part of the range has already been evicted"};

  set_pins(*pins);
  for (uint32_t index = 0; range.first < position_ && index < shape_.heads; ++index) {
    head(index).for_each_mutable_slot([this](Slot slot) {
      if (pins_.contains(position_ - slot.age(position_))) slot.set_tag(slot.tag().with_pin());
    });
  }
  return {};
}

void Cache::note_rewind(uint64_t from, bool exact) {
  const uint64_t reached = std::max(archive_position_, round_up(from, kPageSlots) - kPageSlots);
  const bool ahead = !exact && position_ > pins_.prefix().first;
  archive_position_ = ahead ? std::min(reached, position_ + shape_.ring_slots()) : 0;
  end_period();
}

uint64_t Cache::begin_fork(ForkView view) {
  fork_start_ = position_;
  fork_view_ = view;
  return is_isolated() ? rope_origin() : position_;
}

uint64_t Cache::rewind_fork(uint32_t pages) {
  THIMBLE_ASSERT(is_isolated() && pages <= kKeptIsolatedPages);
  for (uint32_t index = 0; index < shape_.heads; ++index) keep_fork_pages(head(index), pages);
  return rope_origin() + uint64_t{pages} * kPageSlots;
}

uint64_t Cache::end_fork() {
  for (uint32_t index = 0; index < shape_.heads; ++index) drop_fork_pages(head(index), fork_start_);
  fork_view_ = ForkView::no_fork;
  return fork_start_;
}

void Cache::resize_from(const Shape& saved, bool fits_whole) {
  const uint64_t page_end = round_up(position_, kPageSlots);
  const uint64_t page_start = page_end - std::min<uint64_t>(page_end, kPageSlots);
  if (saved.warm_pages < shape_.warm_pages) {
    // Until the ring has grown, the archive holds more than an unbroken sequence's would.
    archive_position_ =
        std::max(archive_position_, page_start) + shape_.ring_slots() - saved.ring_slots();
    end_period();
  }
  if (!fits_whole) budgets_ = budgets_from(page_start);
}

void Cache::transfer_index(Transfer& transfer) {
  SavedPeriod period{archive_position_, budgets_.start(), budgets_.end()};
  transfer(period);
  pins_.transfer(transfer);
  if (transfer.reading() && transfer.ok()) {
    archive_position_ = std::min(period.archive_position, position_ + shape_.ring_slots());
    // A period that ends with this page will not be asked again, and may be of other pins. In a
    // cache of another size it may be over already.
    const uint64_t page_end = round_up(position_, kPageSlots);
    budgets_ = Budgets(page_end);
    if (period.end > page_end &&
        transfer.check(period.start <= position_ && period.start % kPageSlots == 0)) {
      const Budgets resumed = budgets_from(period.start);
      if (resumed.end() > page_end) budgets_ = resumed;
    }
  }
  for (uint32_t index = 0; transfer.ok() && index < shape_.heads; ++index)
    head(index).transfer(transfer, pins_, position_);
}

Pins Cache::peek_pins(Transfer& transfer) {
  SavedPeriod period;
  transfer(period);
  Pins pins;
  pins.transfer(transfer);
  return pins;
}

uint64_t Cache::most_index_bytes(const Shape& shape) {
  return sizeof(SavedPeriod) + sizeof(Pins) +
         uint64_t{shape.heads} * (sizeof(HeadState) + shape.head_size * sizeof(float));
}

}  // namespace thimble::kv
