#pragma once

#include <cstdint>

#include "arena/arena.h"
#include "platform/status.h"
#include "runtime/cache/division.h"
#include "runtime/cache/head.h"
#include "runtime/cache/page_pool.h"
#include "runtime/cache/pins.h"
#include "runtime/cache/shape.h"

namespace thimble::cache {

// One stream's keys and values, within a quota of the pool.
//
// Slots age and leave only where the position is a multiple of 32, so what a token attends to does
// not depend on how the stream was cut into steps. A step goes:
//
//   if (divide())  trim() each head
//   for each layer, for each page that the step touches:  keep_up(), append, attend
//   advance()
//
// Different heads may be worked on by different threads.
class Cache {
 public:
  Cache(Arena& arena, const Shape& shape, PagePool& pool);

  // Returns every page. A stream may start at any multiple of 32.
  void reset(uint64_t first_position = 0);

  // Code::budget carries no figures: see pins_fit.
  Status pin(Range range);
  void shorten_prefix(uint64_t end);  // Only what has not been written yet can be let go.
  static bool pins_fit(const Shape& shape, const Pins& pins);
  Result<Pins> pins_with(Range range) const;

  // Starts a new division of the quota if one is due, and says whether it did.
  bool divide();
  void trim(uint32_t head_index, RankedSlot* ranks) const;

  // The most tokens that the next step may hold, once divide() has been called.
  uint64_t step_limit_tokens() const { return division_.end() - position_; }

  // Readies a head for the page that starts at `now`.
  void keep_up(uint32_t head_index, uint64_t now, RankedSlot* ranks) const;

  void advance(uint32_t tokens) { position_ += tokens; }

  Head head(uint32_t index) const;
  uint64_t position() const { return position_; }
  const Pins& pins() const { return pins_; }
  const Shape& shape() const { return shape_; }
  const PagePool& pool() const { return pool_; }
  uint64_t evicted_slots() const;

  // Room for the `ranks` of any one head.
  static uint64_t rank_bytes(uint32_t head_pages) {
    return (uint64_t{head_pages} * kPageSlots + 1) * sizeof(RankedSlot);
  }

 private:
  Allowance allowance(uint32_t head_index, uint64_t now, bool folded) const;
  bool fold_is_due(uint32_t head_index, uint64_t now) const;
  bool holds_all_of(Range range) const;

  const Shape& shape_;
  PagePool& pool_;
  HeadState* states_;
  uint32_t* tables_;
  uint32_t* shares_;
  bool* weighs_novelty_;
  float* usual_keys_;
  Pins pins_;
  Division division_;
  uint64_t position_ = 0;
};

}  // namespace thimble::cache
