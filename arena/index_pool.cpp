#include "arena/index_pool.h"

#include <algorithm>
#include <bit>
#include <new>

#include "platform/port.h"

namespace thimble {
namespace {

constexpr uint32_t kRunIndices = 32;

// A search can miss an index that another thread frees behind it, but not this many times.
constexpr uint32_t kMostSweeps = 64;

}  // namespace

IndexPool::IndexPool(Arena& arena, Purpose purpose, uint32_t capacity)
    : free_bits_(arena.take<std::atomic<uint32_t>>(purpose, divide_up(capacity, kRunIndices))),
      capacity_(capacity) {
  if (!arena.placing()) return;
  for (uint32_t run = 0; run < runs(); ++run) {
    const uint32_t indices = std::min(kRunIndices, capacity - run * kRunIndices);
    new (&free_bits_[run]) std::atomic<uint32_t>(UINT32_MAX >> (kRunIndices - indices));
  }
}

uint32_t IndexPool::runs() const { return divide_up(capacity_, kRunIndices); }

bool IndexPool::take_from(uint32_t run, uint32_t& index) {
  for (uint32_t bits = free_bits_[run].load(std::memory_order_relaxed); bits != 0;) {
    index = run * kRunIndices + static_cast<uint32_t>(std::countr_zero(bits));
    if (free_bits_[run].compare_exchange_weak(bits, bits & (bits - 1))) return true;
  }
  return false;
}

uint32_t IndexPool::take(Cursor& cursor) {
  uint32_t index = 0;
  if (cursor.run < runs() && take_from(cursor.run, index)) return index;
  for (uint32_t sweep = 0; sweep < kMostSweeps; ++sweep) {
    for (cursor.run = 0; cursor.run < runs(); ++cursor.run) {
      // The first sweep looks for a run that nobody has started.
      const bool wanted =
          sweep > 0 || free_bits_[cursor.run].load(std::memory_order_relaxed) == UINT32_MAX;
      if (wanted && take_from(cursor.run, index)) return index;
    }
  }
  platform::abort_with("thimble: broken invariant: a pool ran out");
}

void IndexPool::release(uint32_t index, Cursor& cursor) {
  cursor.run = index / kRunIndices;
  const uint32_t bit = 1U << (index % kRunIndices);
  const bool was_taken = (free_bits_[cursor.run].fetch_or(bit) & bit) == 0;
  THIMBLE_ASSERT(was_taken);
}

uint32_t IndexPool::taken() const {
  uint32_t taken = capacity_;
  for (uint32_t run = 0; run < runs(); ++run) {
    taken -= static_cast<uint32_t>(std::popcount(free_bits_[run].load()));
  }
  return taken;
}

}  // namespace thimble
