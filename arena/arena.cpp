#include "arena/arena.h"

#include "platform/port.h"

namespace thimble {

Arena::Arena(std::span<uint8_t> memory) : memory_(memory) {
  THIMBLE_ASSERT(is_arena_aligned(memory.data()));
}

void* Arena::take_bytes(Purpose purpose, uint64_t bytes) {
  THIMBLE_ASSERT(!sealed_);
  const uint64_t offset = ledger_.total_bytes();
  const uint64_t padded = saturating_multiply(divide_up(bytes, kArenaAlignment), kArenaAlignment);
  ledger_.charge(purpose, padded);
  if (!placing()) return nullptr;
  THIMBLE_ASSERT(fits(offset, padded, memory_.size()));
  return memory_.data() + offset;
}

}  // namespace thimble
