// A temporary fork appends tokens that attend to a sequence, and then leave no trace on it.
//
// They fill its last page, and go on in pages of their own, which count as hot. All but the newest
// are as the warm ring's are. When those are full, the first and the latest are kept.
//
// An isolated fork sees none of the sequence. It starts at the next page, which RoPE counts as
// position zero, so it computes the same bits wherever the sequence has got to.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/state/kv/head.h"

namespace thimble::kv {

// These hold the question, or its start. Of the later pages, the oldest makes way.
constexpr uint32_t kept_fork_pages(uint32_t fork_pages, bool isolated) {
  return fork_pages - (isolated ? 2 : kLatestForkPages);  // What it is about comes first there.
}
constexpr uint32_t kKeptIsolatedPages = kept_fork_pages(fork_pages_for(0), true);  // At least.

// At each multiple of 32, in place of age().
inline void open_fork_page(const Head& head) {
  const uint32_t held = head.count(hot) - kHotPages;
  if (held == 0) return head.push_hot_page();
  if (head.last_page(hot).slots == 0) return;  // After keep_fork_pages().

  uint32_t* first = &head.page_id(head.start_of(hot) + kHotPages);
  if (held < head.shape().fork_pages()) {
    head.push_page(hot, head.shape().int8_format(head.layer()));
    std::swap(first[held - 1], first[held]);
  } else {
    const uint32_t kept = kept_fork_pages(held, head.is_isolated());
    std::rotate(first + kept, first + kept + 1, first + held - 1);
  }
  kernels::Page& newest = head.last_page(hot);
  kernels::Page& cooled = head.pages()[head.pages().count - 2];
  for (uint32_t slot = 0; slot < kPageSlots; ++slot)
    copy_slot(head.pool().kernels(), head.pool().memory(), {newest, slot}, {cooled, slot});
  cooled.slots = kPageSlots;
  newest.slots = 0;
}

// Starts an isolated fork at `origin` with a copy of the first slots of the pinned prefix. Their
// keys are never rotated again, so they suit positions that count from zero.
inline void copy_prefix_to_fork(const Head& head, uint64_t origin, uint32_t slots) {
  const kernels::PageRun prefix = head.pages(pinned);
  for (uint32_t page = 0, done = 0; done < slots; ++page) {
    for (uint32_t slot = 0; slot < prefix[page].slots && done < slots; ++slot, ++done) {
      if (done % kPageSlots == 0) open_fork_page(head);
      const Slot copy{head.last_page(hot), done % kPageSlots};
      copy_slot(head.pool().kernels(), head.pool().memory(), {prefix[page], slot}, copy);
      copy.page.positions[copy.index] = static_cast<uint32_t>(origin + done);
      copy.page.slots = static_cast<uint8_t>(copy.index + 1);
    }
  }
}

// Drops all but the first pages of an isolated fork that has more, and leaves the next one open.
inline void keep_fork_pages(const Head& head, uint32_t pages) {
  while (head.count(hot) > kHotPages + pages + 1) {
    uint32_t* newest = &head.last_page_id(hot);
    std::swap(newest[-1], newest[0]);
    head.pop_page(hot);
  }
  head.last_page(hot).slots = 0;
}

// Drops the slots from `start` on.
inline void drop_fork_pages(const Head& head, uint64_t start) {
  while (head.count(hot) > kHotPages) head.pop_page(hot);
  head.last_page(hot).slots = static_cast<uint8_t>((start - 1) % kPageSlots + 1);
}

}  // namespace thimble::kv
