#include "tools/chat/jinja/heap.h"

#include <algorithm>
#include <utility>

namespace thimble::jinja {
namespace {

constexpr uint64_t kLeastBlockBytes = 8 << 10;
constexpr uint64_t kMostTakenBytes = 1 << 30;  // So that every size fits in an int32_t.

}  // namespace

void Heap::charge(uint64_t bytes) {
  if (bytes > std::min(kMostTakenBytes, limits_.bytes - held_bytes_))
    refuse("it takes too much memory");
  held_bytes_ += bytes;
  if (admit_) admit_(held_bytes_);
}

std::byte* Heap::add_block(uint64_t bytes) {
  charge(bytes);
  return blocks_
      .emplace_back(std::make_unique_for_overwrite<std::byte[]>(static_cast<size_t>(bytes)))
      .get();
}

void* Heap::take_bytes(uint64_t bytes) {
  bytes = (bytes + kAlignmentBytes - 1) / kAlignmentBytes * kAlignmentBytes;
  if (bytes > free_bytes_) {
    const uint64_t block_bytes = std::max(kLeastBlockBytes, held_bytes_ / 8);
    if (bytes > block_bytes / 4) return add_block(bytes);
    free_ = add_block(block_bytes);
    free_bytes_ = block_bytes;
  }
  free_bytes_ -= bytes;
  return std::exchange(free_, free_ + bytes);
}

}  // namespace thimble::jinja
