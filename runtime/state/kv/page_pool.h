#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "arena/index_pool.h"
#include "kernels/kernels.h"
#include "runtime/state/kv/shape.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

constexpr uint32_t kNoPage = UINT32_MAX;

// The chunks of a page: those of its keys, and then those of its values.
struct PageChunks {
  std::array<uint32_t, kFp16Format.chunks()> ids{};
  uint32_t count = 0;
};

// The pages of every session. It knows how slots are stored, and nothing of which ones to keep.
// Threads may work on different pages at once.
class PagePool {
 public:
  // Where one head takes from.
  struct Cursors {
    IndexPool::Cursor records, keys, values;
  };

  // Room for temporary forks is beside the capacity, and is not charged to the cache.
  PagePool(Arena& arena, const Shape& shape, Capacity capacity, const kernels::KernelSet& kernels,
           Capacity forks = {});

  // An empty page, or a copy of one. Quotas, or the store, guarantee that there is room.
  uint32_t take(PageFormat format, Cursors& cursors);
  uint32_t clone(uint32_t id, Cursors& cursors);

  // A page that is shared must not change. It is freed when its last holder releases it.
  uint32_t share(uint32_t id) const {
    ++memory_.pages[id].sharers;
    return id;
  }
  void release(uint32_t id, Cursors& cursors);

  // Requantizes a page's values from INT8 to INT4 in place, and frees the chunk that this saves.
  void requantize_to_int4(uint32_t id, Cursors& cursors);

  // Copies out the chunks that a page holds, side by side.
  void read(uint32_t id, uint8_t* out) const;

  // Gives a page another record and other data, in as many chunks as that takes. Data that is
  // shorter than the record's format is packed, and attention cannot read it.
  void rewrite(uint32_t id, const kernels::Page& record, std::span<const uint8_t> data,
               Cursors& cursors);

  // For those who keep something other than pages here.
  IndexPool& chunks() { return chunks_; }

  kernels::Page& operator[](uint32_t id) const { return memory_.pages[id]; }
  const kernels::PageMemory& memory() const { return memory_; }
  const kernels::KernelSet& kernels() const { return kernels_; }

  PageChunks chunks_of(const kernels::Page& page) const;
  Capacity footprint_of(uint32_t id) const { return {chunks_of(memory_.pages[id]).count, 1}; }
  uint64_t bytes(Capacity room) const {
    return room.pages * sizeof(kernels::Page) + room.chunks * memory_.chunk_bytes();
  }
  Capacity capacity() const { return {chunks_.capacity(), records_.capacity()}; }
  Capacity taken() const { return {chunks_.taken(), records_.taken()}; }

 private:
  PageChunks take_chunks(uint32_t count, PageFormat format, Cursors& cursors);

  const kernels::KernelSet& kernels_;
  kernels::PageMemory memory_;
  IndexPool records_;
  IndexPool chunks_;
};

constexpr PageFormat format_of(const kernels::Page& page) {
  return {page.key_precision, page.value_precision, page.capacity};
}

constexpr kernels::Page empty_page(PageFormat format) {
  return {.key_precision = format.keys,
          .value_precision = format.values,
          .capacity = static_cast<uint8_t>(format.slots)};
}

void assign_chunks(kernels::Page& page, const PageChunks& list);

// Copies a slot whole, requantizing it if `to` has another precision. Returns whether it did.
bool copy_slot(const kernels::KernelSet& kernels, const kernels::PageMemory& memory, Slot from,
               Slot to);

// What copy_slot does to each slot of a full FP16 page and an int8 one, several times as fast.
void quantize_page(const kernels::KernelSet& kernels, const kernels::PageMemory& memory,
                   const kernels::Page& from, kernels::Page& to);

}  // namespace thimble::kv
