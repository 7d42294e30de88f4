#include THIMBLE_PRIMITIVES

namespace thimble::kernels::THIMBLE_SET {

#ifdef THIMBLE_PAIRS_TOKENS
uint64_t spin_multiply_adds(uint32_t rounds) {
  constexpr uint32_t kSums = 16;  // Enough for four pipes.
  WordPart sums[kSums] = {};
  for (uint32_t round = 0; round < rounds; ++round) {
    THIMBLE_UNROLL
    for (WordPart& sum : sums) sum = add_matrix_product(sum, WordPart{} + 1, WordPart{} + 1);
  }
  return uint64_t{rounds} * kSums * kMatrixMultiplyAdds;
}
#else
uint64_t spin_multiply_adds(uint32_t rounds) {
  constexpr uint32_t kSteps = 4;
  uint32_t unknown[kLanes] = {};
  asm volatile("" : "+m"(unknown));
  const auto tile = load<Words>(unknown);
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
#endif

uint32_t sweep_tiles(const uint8_t* data, size_t tiles) {
  // Four plain streams read faster than prefetching does.
  constexpr size_t kStreams = 4;
  const size_t gap_bytes = tiles / kStreams * kTileBytes;
  Words parity{};
  for (size_t offset = 0; offset < gap_bytes; offset += kTileBytes) {
    THIMBLE_UNROLL
    for (size_t stream = 0; stream < kStreams; ++stream) {
      parity = parity ^ load<Words>(data + stream * gap_bytes + offset);
    }
  }
  for (size_t tile = tiles / kStreams * kStreams; tile < tiles; ++tile) {
    parity = parity ^ load<Words>(data + tile * kTileBytes);
  }
  return fold(parity, [](WordPart a, WordPart b) { return a ^ b; });
}

}  // namespace thimble::kernels::THIMBLE_SET
