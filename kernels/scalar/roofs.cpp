#include <cstring>

#include "kernels/scalar/scalar.h"

namespace thimble::kernels::scalar {

uint64_t spin_multiply_adds(uint32_t rounds) {
  std::array<int16_t, kTileBytes> sums{};
  std::array<int16_t, kTileBytes> codes{};
  for (uint32_t round = 0; round < rounds; ++round) {
    asm volatile("" : "+m"(codes), "+m"(sums));  // Or the compiler would see that it is all zeros.
    for (uint32_t i = 0; i < kTileBytes; ++i) {
      sums[i] = static_cast<int16_t>(sums[i] + codes[i] * codes[0]);
    }
  }
  return uint64_t{rounds} * kTileBytes;
}

uint32_t sweep_tiles(const uint8_t* data, size_t tiles) {
  uint32_t parity = 0;
  for (size_t offset = 0; offset < tiles * kTileBytes; offset += sizeof parity) {
    uint32_t word = 0;
    std::memcpy(&word, data + offset, sizeof word);
    parity ^= word;
  }
  return parity;
}

}  // namespace thimble::kernels::scalar
