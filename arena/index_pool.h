#pragma once

#include <atomic>
#include <cstdint>

#include "arena/arena.h"

namespace thimble {

// Deals out the indices of equal blocks, so it cannot fragment. It keeps a bit for each, and never
// touches the blocks. Low indices go first, so a pool that is mostly free is mostly not resident.
// Any thread may take and release, without a lock.
//
// Each taker has a cursor, and fills one run of 32 indices before it starts another. So its blocks
// lie together, where a CPU's prefetcher can follow them.
class IndexPool {
 public:
  struct Cursor {
    uint32_t run = UINT32_MAX;
  };

  IndexPool(Arena& arena, Purpose purpose, uint32_t capacity);

  // The caller's accounting guarantees that one is free.
  uint32_t take(Cursor& cursor);
  void release(uint32_t index, Cursor& cursor);

  uint32_t capacity() const { return capacity_; }
  uint32_t taken() const;

 private:
  uint32_t runs() const;
  bool take_from(uint32_t run, uint32_t& index);

  std::atomic<uint32_t>* free_bits_;  // A word for each run.
  uint32_t capacity_;
};

}  // namespace thimble
