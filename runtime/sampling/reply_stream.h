#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "arena/arena.h"
#include "format/model_generated.h"
#include "platform/status.h"
#include "runtime/tokenizer/utf8.h"
#include "thimble/thimble.h"

namespace thimble::sampling {

// Turns a reply's tokens into valid UTF-8. It holds back part of a character, and whatever might
// yet turn out to be a stop string.
class ReplyStream {
 public:
  static constexpr uint32_t kMaxStopStrings = THIMBLE_MAX_STOP_STRINGS;
  static constexpr uint32_t kMaxStopStringBytes = THIMBLE_MAX_STOP_STRING_BYTES;

  struct Piece {
    std::span<const char> text;  // Valid until the next call.
    bool stopped = false;        // A stop string came next, and the reply is over.
  };

  ReplyStream(Arena& arena, const schema::Tokenizer& tokenizer);

  // The arrays are borrowed until the reply ends. With `skips_space`, a space that starts the
  // reply belongs to the chat format. Of the control tokens, only those that are shown give text.
  Status start(std::span<const char* const> stop_strings, bool skips_space = false,
               std::span<const uint32_t> shown_tokens = {});

  // What the token adds to the reply. kNoToken adds nothing.
  std::string_view text_of(uint32_t token) const;

  // Takes a token's text. With `last`, nothing is held back.
  Piece push(std::string_view text, bool last);

 private:
  void append(std::string_view text);
  Piece release(bool last);

  const schema::Tokenizer& tokenizer_;
  std::span<const char* const> stop_strings_;
  std::span<const uint32_t> shown_tokens_;

  char* text_;  // Whole characters: the last piece, then what is held back.
  uint32_t released_bytes_ = 0;
  uint32_t text_bytes_ = 0;

  utf8::Sanitizer sanitizer_;
  bool skips_space_ = false;
};

}  // namespace thimble::sampling
