// LZ4's block format, in the caller's memory.
#pragma once

#include <cstdint>
#include <span>

namespace thimble {

constexpr uint32_t kLz4StateBytes = 16 * 1024 + 64;

// Returns the bytes that it wrote, or zero if they would be no fewer. `out` is as large as `raw`,
// and `state` is aligned.
uint32_t lz4_compress(std::span<const uint8_t> raw, uint8_t* out, uint8_t* state);

// Whether the block was well formed, and filled `raw` exactly.
bool lz4_expand(std::span<const uint8_t> block, std::span<uint8_t> raw);

}  // namespace thimble
