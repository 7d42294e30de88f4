#include "arena/index_pool.h"

#include <algorithm>
#include <bit>
#include <new>

#include "platform/port.h"

namespace thimble {
namespace {

constexpr uint32_t kWordBits = 32;

// A search can miss an index that another thread frees behind it, but not this many times.
constexpr uint32_t kMostSweeps = 64;

}  // namespace

IndexPool::IndexPool(Arena& arena, Purpose purpose, uint32_t capacity)
    : free_bits_(arena.take<std::atomic<uint32_t>>(purpose, divide_up(capacity, kWordBits))),
      capacity_(capacity) {
  if (!arena.placing()) return;
  for (uint32_t word = 0; word < divide_up(capacity, kWordBits); ++word) {
    const uint32_t bits = std::min(kWordBits, capacity - word * kWordBits);
    new (&free_bits_[word]) std::atomic<uint32_t>(UINT32_MAX >> (kWordBits - bits));
  }
}

uint32_t IndexPool::take() {
  uint32_t word = first_free_word_.load(std::memory_order_relaxed);
  for (uint32_t sweep = 0; sweep < kMostSweeps; ++sweep, word = 0) {
    for (; word < divide_up(capacity_, kWordBits); ++word) {
      uint32_t bits = free_bits_[word].load(std::memory_order_relaxed);
      while (bits != 0) {
        if (free_bits_[word].compare_exchange_weak(bits, bits & (bits - 1))) {
          first_free_word_.store(word, std::memory_order_relaxed);
          return word * kWordBits + static_cast<uint32_t>(std::countr_zero(bits));
        }
      }
    }
  }
  platform::abort_with("thimble: broken invariant: a pool ran out");
}

void IndexPool::release(uint32_t index) {
  const uint32_t word = index / kWordBits;
  const uint32_t bit = 1U << (index % kWordBits);
  const bool was_taken = (free_bits_[word].fetch_or(bit) & bit) == 0;
  THIMBLE_ASSERT(was_taken);
  if (word < first_free_word_.load(std::memory_order_relaxed)) {
    first_free_word_.store(word, std::memory_order_relaxed);
  }
}

uint32_t IndexPool::taken() const {
  uint32_t taken = capacity_;
  for (uint32_t word = 0; word < divide_up(capacity_, kWordBits); ++word) {
    taken -= static_cast<uint32_t>(std::popcount(free_bits_[word].load()));
  }
  return taken;
}

}  // namespace thimble
