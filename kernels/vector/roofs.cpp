#include THIMBLE_PRIMITIVES

namespace thimble::kernels::THIMBLE_SET {

uint64_t spin_multiply_adds(uint32_t rounds) {
  constexpr uint32_t kSteps = 4;
  const auto tile = as<Words>(splat(static_cast<float>(rounds)));
  Quad codes = load_quad(&rounds);
  Partial sums[kUnpackedTokens] = {};
  for (uint32_t round = 0; round < rounds; ++round) {
    THIMBLE_UNROLL
    for (uint32_t step = 0; step < kSteps; ++step) {
      THIMBLE_UNROLL
      for (Partial& sum : sums) {
        obscure(codes);
        sum = add_nibble_products(sum, tile, codes);
      }
    }
  }
  THIMBLE_UNROLL
  for (const Partial& sum : sums) asm volatile("" : : "r"(fold(as<Words>(widen(sum)), kAdd)));
  return uint64_t{rounds} * kSteps * kUnpackedTokens * kTileBytes;
}

uint32_t sweep_tiles(const uint8_t* data, size_t tiles) {
  Words parity{};
#pragma GCC unroll 4
  for (size_t tile = 0; tile < tiles; ++tile) {
    prefetch(data, tile * kTileBytes + 2048, 1);
    parity = parity ^ load<Words>(data + tile * kTileBytes);
  }
  return fold(parity, [](WordPart a, WordPart b) { return a ^ b; });
}

}  // namespace thimble::kernels::THIMBLE_SET
