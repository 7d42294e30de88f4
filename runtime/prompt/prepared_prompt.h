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

// Its tokens are all ids, or all of one tile.
struct TokenRun {
  const TokenRun* next = nullptr;
  Tile tile;  // As it is before the first of them. It has no image if they are ids.
  uint32_t count = 0;
  std::array<uint32_t, 240> tokens;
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
