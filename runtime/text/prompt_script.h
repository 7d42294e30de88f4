#pragma once

#include <cstdint>
#include <span>

#include "format/text_tables.h"
#include "thimble/thimble.h"

namespace thimble {

// Where a prompt falls in its stream, which decides what the chat format puts before it.
enum class PromptPlace : uint8_t {
  stream_start,
  after_closed_turn,
  inside_turn,  // A reply, or a prompt that was cancelled: its turn is closed first.
};

// Spells a prompt out as runs of text and the control tokens between them. The tokenizer cannot
// tell a chat format's text from a message's, so the two merge as they do in the reference.
class PromptScript {
 public:
  enum class Ending : uint8_t { last_turn, reply_opening };

  // Some bytes, or a control token. It may be neither.
  struct Item {
    uint32_t bytes = 0;
    uint32_t token = kNoToken;
  };

  PromptScript() = default;
  explicit PromptScript(const thimble_text& text) : text_(text) {}
  PromptScript(const schema::ChatFormat& chat, std::span<const thimble_message> messages,
               PromptPlace place, Ending ending);

  // Writes the item's bytes to `room`, which is not empty.
  Item next(std::span<char> room);

  bool done() const { return stage_ == Stage::done; }

 private:
  // What comes when markup_ and then text_ have run out.
  enum class Stage : uint8_t { default_system_turn, turn, turn_closing, end, done };

  Item read_markup(std::span<char> room);
  uint32_t read_text(std::span<char> room);
  void advance();
  const schema::Turn& current_turn() const;

  const schema::ChatFormat* chat_ = nullptr;
  std::span<const thimble_message> messages_;
  std::span<const uint32_t> markup_;
  thimble_text text_{};
  Stage stage_ = Stage::end;
  Ending ending_ = Ending::last_turn;
};

}  // namespace thimble
