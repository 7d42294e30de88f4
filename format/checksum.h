#pragma once

#include <cstddef>
#include <cstdint>

namespace thimble {

constexpr uint64_t kSplitMixStep = 0x9E3779B97F4A7C15U;

// XXH3, 64 bits, with no seed.
uint64_t checksum(const void* data, size_t bytes);

// A hash that takes one number at a time, and whose whole state is its value: SplitMix64's mixer.
constexpr uint64_t hash_more(uint64_t hash, uint64_t value) {
  hash += (value + 1) * kSplitMixStep;
  hash = (hash ^ hash >> 30U) * 0xBF58476D1CE4E5B9U;
  hash = (hash ^ hash >> 27U) * 0x94D049BB133111EBU;
  return hash ^ hash >> 31U;
}

}  // namespace thimble
