#include "format/lz4_block.h"

#include <lz4.h>

namespace thimble {

static_assert(sizeof(LZ4_stream_t) <= kLz4StateBytes);

uint32_t lz4_compress(std::span<const uint8_t> raw, uint8_t* out, uint8_t* state) {
  const auto bytes = static_cast<int>(raw.size());
  return static_cast<uint32_t>(
      LZ4_compress_fast_extState(state, reinterpret_cast<const char*>(raw.data()),
                                 reinterpret_cast<char*>(out), bytes, bytes - 1, 1));
}

bool lz4_expand(std::span<const uint8_t> block, std::span<uint8_t> raw) {
  const auto bytes = static_cast<int>(raw.size());
  return LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                             reinterpret_cast<char*>(raw.data()), static_cast<int>(block.size()),
                             bytes) == bytes;
}

}  // namespace thimble
