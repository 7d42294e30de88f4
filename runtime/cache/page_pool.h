#pragma once

#include <cstdint>

#include "arena/arena.h"
#include "arena/index_pool.h"
#include "kernels/kernels.h"
#include "runtime/cache/shape.h"
#include "runtime/cache/slot.h"

namespace thimble::cache {

// The pages of every session. It knows how slots are stored, and nothing of which ones to keep.
// Threads may work on different pages at once.
class PagePool {
 public:
  // Where one head takes from.
  struct Cursors {
    IndexPool::Cursor records, keys, values;
  };

  PagePool(Arena& arena, const Shape& shape, uint32_t sessions, const kernels::KernelSet& kernels);

  // An empty page. Quotas guarantee that there is one.
  uint32_t take(PageFormat format, Cursors& cursors);
  void release(uint32_t id, Cursors& cursors);

  // Requantizes a page's values from INT8 to INT4 in place, and frees the chunk that this saves.
  void narrow(uint32_t id, Cursors& cursors);

  // Copies a slot whole, requantizing it if `to` has less precision. Returns whether it did.
  bool copy(Slot from, Slot to) const;

  kernels::Page& operator[](uint32_t id) const { return memory_.pages[id]; }
  const kernels::PageMemory& memory() const { return memory_; }
  const kernels::KernelSet& kernels() const { return kernels_; }

  uint64_t bytes(PageFormat format) const;
  Room taken() const { return {chunks_.taken(), records_.taken()}; }

 private:
  const kernels::KernelSet& kernels_;
  kernels::PageMemory memory_;
  IndexPool records_;
  IndexPool chunks_;
};

constexpr PageFormat format_of(const kernels::Page& page) {
  return {page.key_precision, page.value_precision, page.capacity};
}

}  // namespace thimble::cache
