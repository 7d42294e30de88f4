#pragma once

#include <atomic>
#include <cstdint>

#include "arena/arena.h"

namespace thimble {

// Deals out the indices of equal blocks, so it cannot fragment. It keeps a bit for each, and never
// touches the blocks. Low indices go first, so a pool that is mostly free is mostly not resident.
// Any thread may take and release, without a lock.
class IndexPool {
 public:
  IndexPool(Arena& arena, Purpose purpose, uint32_t capacity);

  // The caller's accounting guarantees that one is free.
  uint32_t take();
  void release(uint32_t index);

  uint32_t capacity() const { return capacity_; }
  uint32_t taken() const;

 private:
  std::atomic<uint32_t>* free_bits_;
  uint32_t capacity_;
  std::atomic<uint32_t> first_free_word_{0};  // Only a hint, since threads race to move it.
};

}  // namespace thimble
