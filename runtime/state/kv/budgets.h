#pragma once

#include <cstdint>
#include <span>

#include "runtime/state/kv/pins.h"
#include "runtime/state/kv/shape.h"

namespace thimble::kv {

// What a head may hold in its archive.
struct HeadBudget {
  uint32_t pages = 0;
  uint32_t int8_pages = 0;
  uint64_t least_evicted_slots = 0;  // By score.
  FrameBounds frames;
};
constexpr HeadBudget kNoBudget{UINT32_MAX, UINT32_MAX};

// How a cache's quota is divided among its heads' archives, for a period of the sequence.
//
// It depends on the position and the pins alone. So within the period each head keeps to its own
// budget, at its own pace and on any thread, and together they never pass the quota.
class Budgets {
 public:
  // One that only says when the next is due.
  explicit Budgets(uint64_t end = 0) : end_(end) {}

  // After a rewind the rings are short, so the archive holds more than an unbroken sequence's
  // would. It may stay as large as it would be at `archive_position`.
  Budgets(const Shape& shape, const Pins& pins, std::span<const uint32_t> shares, uint64_t position,
          uint64_t archive_position);

  // The positions at which the period starts and ends.
  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }
  void end_by(uint64_t position) { end_ = std::min(end_, position); }

  uint32_t archive_pages(uint32_t head) const;

  // How many of a head's archive pages may keep INT8 values.
  uint32_t int8_pages() const { return int8_pages_; }

  // Whether some head must evict.
  bool is_full() const { return level_ != kEndlessLevel; }

 private:
  // Each head is filled to level * share pages, in these fractions of a page, like water.
  static constexpr uint32_t kLevelBits = 24;
  static constexpr uint64_t kEndlessLevel = uint64_t{1} << 40U;

  std::span<const uint32_t> shares_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t level_ = kEndlessLevel;
  uint32_t first_share_ = 0;  // Every head fills its first page as if it had this share.
  uint32_t least_pages_ = 0;
  uint32_t wanted_pages_ = 0;
  uint32_t int8_pages_ = 0;
};

// How many slots each head must have evicted by this position, to honour the ratio.
uint64_t ratio_evictions(const Shape& shape, const Pins& pins, uint64_t position);

// The most archive pages that a head may hold once it has been compacted.
uint32_t compacted_archive_pages(const Shape& shape, const Pins& pins);

}  // namespace thimble::kv
