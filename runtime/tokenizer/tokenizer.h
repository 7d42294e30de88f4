#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "format/text_tables.h"
#include "runtime/tokenizer/added_tokens.h"
#include "runtime/tokenizer/normalizer.h"
#include "runtime/tokenizer/splitter.h"
#include "runtime/tokenizer/word_merger.h"

namespace thimble::tokenizer {

// Byte-pair encoding of a stream: bytes go in by any cuts, and the same tokens come out.
class Tokenizer {
 public:
  Tokenizer(Arena& arena, const schema::Tokenizer& tables);

  const schema::Tokenizer& tables() const { return *tables_; }

  // kNoToken when there is none without more input. Only then may input be given.
  uint32_t next();

  // room() has at least this much.
  static constexpr uint32_t kLeastRoomBytes = 512;

  // Write some bytes to room(), and add() how many. It starts with the `held_bytes` that were last
  // written and not added.
  std::span<char> room(uint32_t held_bytes);
  void add(uint32_t bytes) { end_ += bytes; }

  // Ends a text, so that all of its tokens come out. Unless it is kNoToken, `token` follows them,
  // and swallows any white space beside it if that is its way.
  void close(uint32_t token);

  void restart(Normalizer::Start start);

 private:
  static constexpr uint32_t kBufferBytes = 1024;
  static_assert(kBufferBytes >= kLeastRoomBytes + kMaxAddedTokenBytes + kMostStrippedBytes +
                                    utf8::kMaxCharacterBytes);
  static_assert(kMaxAddedTokenBytes <= UINT8_MAX);
  static_assert(Normalizer::kFullBytes >= Splitter::kLookaheadBytes);

  bool needs_text() const;
  void find_added_token();
  void normalize();
  uint32_t pass_boundary();

  const schema::Tokenizer* tables_ = nullptr;
  Normalizer normalizer_;
  Splitter splitter_;
  WordMerger merger_;

  char* buffer_ = nullptr;
  uint32_t position_ = 0;   // The normalizer has come this far.
  uint32_t plain_end_ = 0;  // No added token starts before this.
  uint32_t end_ = 0;
  uint32_t added_token_ = kNoToken;  // It starts at plain_end_.
  uint32_t closing_token_ = kNoToken;
  uint8_t added_bytes_ = 0;  // Of the text that spells added_token_.
  bool closed_ = false;
};

}  // namespace thimble::tokenizer
