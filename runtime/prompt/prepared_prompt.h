// A whole prompt whose tokens were found beforehand, so that no step and no lock waits for them.
#pragma once

#include <array>
#include <cstdint>

#include "format/checksum.h"
#include "format/model_generated.h"
#include "thimble/thimble.h"

namespace thimble::prompt {

// Where some patch tokens come from.
struct Tile {
  const thimble_image* image = nullptr;  // Null for a frame.
  uint64_t image_key = 0;
  uint32_t index = 0;
  uint32_t tokens_read = 0;

  uint64_t key() const { return image != nullptr ? hash_more(image_key, index) : image_key; }
};

// Its tokens are all ids, or all of one tile. They are in LEB128, which halves a long prompt.
struct TokenRun {
  static constexpr uint32_t kMostTokenBytes = 5;
  static constexpr uint32_t kMore = 0x80;

  bool is_full() const { return used_bytes + kMostTokenBytes > bytes.size(); }
  void push(uint32_t token) {
    for (; token >= kMore; token /= kMore)
      bytes[used_bytes++] = static_cast<uint8_t>(token | kMore);
    bytes[used_bytes++] = static_cast<uint8_t>(token);
  }
  uint32_t read(uint32_t& offset) const {
    for (uint32_t token = 0, shift = 0;; shift += 7) {
      const uint32_t byte = bytes[offset++];
      token |= byte % kMore << shift;
      if (byte < kMore) return token;
    }
  }

  const TokenRun* next = nullptr;
  Tile tile;  // As it is before the first of them. It has no image if they are ids.
  uint32_t used_bytes = 0;
  std::array<uint8_t, 960> bytes;
};

struct PreparedPrompt {
  const schema::Model* model = nullptr;
  const TokenRun* first = nullptr;
  uint64_t system_tokens = 0;
  uint64_t system_hash = 0;
  uint64_t last_turn_start = 0;
};

// The public handle is this struct under another name.
inline const PreparedPrompt& unwrap(const thimble_prepared* prepared) {
  return *reinterpret_cast<const PreparedPrompt*>(prepared);
}

}  // namespace thimble::prompt
