// What the cache knows of a slot, beside its key and value.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/numerics.h"
#include "kernels/page.h"

namespace thimble::kv {

// A head's oldest slot is never this far behind the newest, as RoPE sees them.
constexpr uint32_t kLongestSpan = 1U << 20U;

// A page keeps only the low 32 bits of a position. Slots that outlive this age stop ageing.
constexpr uint32_t kOldestAge = 1U << 31U;

// The public header repeats these values as thimble_kind.
enum class Kind : uint8_t { text, patch, special };

// One word of Page::tags.
class Tag {
 public:
  constexpr explicit Tag(uint32_t bits) : bits_(bits) {}
  constexpr Tag(uint64_t position, float novelty, Kind kind, bool pinned)
      : bits_((static_cast<uint32_t>(position) & kPlaceMask) |
              novelty_code(novelty) << kNoveltyShift | static_cast<uint32_t>(kind) << kKindShift |
              (pinned ? kPinnedBit : 0)) {}

  // The low bits of the position that its key is rotated by.
  constexpr uint32_t place() const { return bits_ & kPlaceMask; }

  // How far behind `now` the key's rotation puts it: its age, less what compactions have closed.
  constexpr uint32_t distance(uint64_t now) const {
    return (static_cast<uint32_t>(now) - bits_) & kPlaceMask;
  }
  // In a head with learned importance, the 16th root of that.
  constexpr float novelty() const {
    return static_cast<float>(bits_ >> kNoveltyShift & kNoveltyMask) * (1 / kNoveltySteps);
  }
  constexpr Kind kind() const { return static_cast<Kind>(std::min(bits_ >> kKindShift & 3U, 2U)); }
  constexpr bool pinned() const { return (bits_ & kPinnedBit) != 0; }

  constexpr Tag moved_later(uint32_t positions) const {
    return Tag((bits_ & ~kPlaceMask) | ((bits_ + positions) & kPlaceMask));
  }
  constexpr Tag with_pin() const { return Tag(bits_ | kPinnedBit); }
  constexpr uint32_t bits() const { return bits_; }

 private:
  static constexpr uint32_t kPlaceMask = kLongestSpan - 1;
  static constexpr uint32_t kNoveltyShift = 20;
  static constexpr uint32_t kNoveltyMask = 511;
  static constexpr float kNoveltySteps = 256;  // Novelty runs from 0 to 2.
  static constexpr uint32_t kKindShift = 29;
  static constexpr uint32_t kPinnedBit = 1U << 31U;

  static constexpr uint32_t novelty_code(float novelty) {
    return static_cast<uint32_t>(
        std::clamp<int32_t>(kernels::round_to_int(novelty * kNoveltySteps), 0, kNoveltyMask));
  }

  uint32_t bits_;
};

struct Slot {
  kernels::Page& page;
  uint32_t index;

  Tag tag() const { return Tag(page.tags[index]); }
  void set_tag(Tag tag) const { page.tags[index] = tag.bits(); }
  uint32_t age(uint64_t now) const { return static_cast<uint32_t>(now) - page.positions[index]; }
};

// Workspace for sorting slots: by rank, and then by tie.
struct RankedSlot {
  uint32_t rank;
  uint32_t tie;
  uint32_t index;

  constexpr bool operator<(const RankedSlot& other) const {
    return rank != other.rank ? rank < other.rank : tie < other.tie;
  }
};

// Room to rank every slot of a head, and one more.
constexpr uint64_t rank_bytes(uint32_t head_pages) {
  return (uint64_t{head_pages} * kernels::kPageSlots + 1) * sizeof(RankedSlot);
}

// A heap sort, which unlike std::sort does not recurse.
inline void sort_ranks(RankedSlot* ranks, uint32_t count) {
  std::make_heap(ranks, ranks + count);
  std::sort_heap(ranks, ranks + count);
}

}  // namespace thimble::kv
