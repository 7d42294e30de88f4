#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "format/model_generated.h"
#include "platform/status.h"

namespace thimble {

// Turns a reply's tokens into valid UTF-8. It holds back part of a character, and whatever might
// yet turn out to be a stop string.
class ReplyStream {
 public:
  struct Piece {
    std::span<const char> text;  // Valid until the next call.
    bool stopped = false;        // A stop string came next, and the reply is over.
  };

  ReplyStream() = default;
  ReplyStream(Arena& arena, const schema::Tokenizer& tokenizer);

  // The strings are borrowed until the reply ends.
  Status start(std::span<const char* const> stop_strings);

  // With `last`, nothing is held back.
  Piece push(uint32_t token, bool last);

  // Releases what was held back, when the reply ends without another token.
  std::span<const char> finish();
};

}  // namespace thimble
