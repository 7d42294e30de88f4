#pragma once

#include <cstdint>

#include "arena/arena.h"
#include "platform/status.h"
#include "runtime/state/kv/budgets.h"
#include "runtime/state/kv/head.h"
#include "runtime/state/kv/page_pool.h"
#include "runtime/state/kv/pins.h"
#include "runtime/state/kv/shape.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// The KV cache of one sequence, within a quota of the pool. Its SequenceState owns the position.
//
// Slots age and leave only where the position is a multiple of 32, so what a token attends to does
// not depend on how the sequence was cut into steps. A step goes:
//
//   if (renew_budgets())  trim() each head
//   for each layer, for each page that the step touches:  maintain(), append, attend
//
// Different heads may be worked on by different threads. A cache of rings has no budgets or pins.
class Cache {
 public:
  Cache(Arena& arena, const Shape& shape, PagePool& pool, const uint64_t& position);

  const Shape& shape() const { return shape_; }
  PagePool& pool() const { return pool_; }
  uint64_t position() const { return position_; }
  Head head(uint32_t index) const;
  uint64_t evicted_slots() const;
  Capacity footprint() const;
  uint32_t most_pages() const;  // Of any one head.

  // Slots before this one have left the hot ring.
  uint64_t hot_start() const {
    return round_up(position_, kPageSlots) - uint64_t{states_->tier_pages[hot]} * kPageSlots;
  }

  // Whether every head has these positions, with values of at least this precision.
  bool holds_all_of(Range range, Precision least) const;

  // Calls visit(head, index) for each place in the heads' tables.
  template <class Visit>
  void for_each_page(const Visit& visit) const {
    for (uint32_t head_index = 0; head_index < shape_.heads; ++head_index) {
      const Head own = head(head_index);
      for (uint32_t index = 0; index < own.pages().count; ++index) visit(own, index);
    }
  }

  // ---- A step ----

  // Starts a new period if one is due, and says whether it did.
  bool renew_budgets();
  void trim(uint32_t head_index, RankedSlot* ranks) const;

  // The most tokens that the next step may hold, once renew_budgets() has been called.
  uint64_t step_limit_tokens() const {
    return is_forked() ? UINT64_MAX : budgets_.end() - position_;
  }

  // The most that the next tokens could take from the pool.
  Capacity most_growth(uint32_t tokens) const;

  // Readies a head for the page that starts at `now`.
  void maintain(uint32_t head_index, uint64_t now, RankedSlot* ranks) const;

  // ---- Budgets ----

  const Budgets& budgets() const { return budgets_; }
  std::span<const uint32_t> shares() const { return {shares_, shape_.heads}; }
  HeadBudget head_budget(uint32_t head_index) const { return budget(head_index, position_, false); }
  void end_period() { budgets_.end_by(round_up(position_, kPageSlots)); }  // With this page.

  // Before the pages of a cache with another shape are read.
  void resize_from(const Shape& saved, bool fits_whole);

  // ---- Pins ----

  const Pins& pins() const { return pins_; }
  Status pin(Range range);             // Code::budget carries no figures: see pins_fit.
  void set_pins(const Pins& pins);     // Which must fit, and agree with the slots that are held.
  void shorten_prefix(uint64_t end);   // Only what has not been written yet can be let go.
  void unpin_from(uint64_t position);  // Which is not before the position.
  Result<Pins> pins_with(Range range) const { return checked(pins_, range, hot_start()); }
  Result<Pins> checked(Pins pins, Range range, uint64_t hot_start) const;

  // Whether the cache could keep the special slots too; and the change, from the next page on.
  bool can_keep(const FrameBounds& frames) const;
  void set_frames(const FrameBounds& frames);

  // ---- For SequenceState, which moves the position to match ----

  void reset();
  void note_rewind(uint64_t from, bool exact);
  // Each of these three returns the position to go on from.
  uint64_t begin_fork(ForkView view);
  uint64_t rewind_fork(uint32_t pages);
  uint64_t end_fork();
  bool is_forked() const { return fork_view_ != ForkView::no_fork; }
  bool is_isolated() const { return !kLlamaOnly && fork_view_ == ForkView::isolated; }
  uint64_t rope_origin() const { return is_isolated() ? round_up(fork_start_, kPageSlots) : 0; }

  // All but its pages. Reading needs an empty cache, and then each page's id to be filled in.
  void transfer_index(Transfer& transfer);
  static uint64_t most_index_bytes(const Shape& shape);
  static Pins peek_pins(Transfer& transfer);

 private:
  HeadBudget budget(uint32_t head_index, uint64_t now, bool compacted) const;
  bool compaction_is_due(uint32_t head_index, uint64_t now) const;
  Budgets budgets_from(uint64_t position) const {
    return {shape_, pins_, shares(), position, archive_position_};
  }

  const Shape& shape_;
  PagePool& pool_;
  const uint64_t& position_;
  HeadState* states_;
  uint32_t* tables_;
  uint32_t* shares_;
  bool* weighs_novelty_;
  float* mean_keys_;
  Pins pins_;
  Budgets budgets_;
  uint64_t archive_position_ = 0;
  uint64_t fork_start_ = 0;
  ForkView fork_view_ = ForkView::no_fork;
};

}  // namespace thimble::kv
