#pragma once

#include <cstdint>
#include <span>

#include "runtime/session/stream.h"

namespace thimble::session {

// Puts prompts into an idle stream's queue, and keeps track of its turns. It computes nothing.
class Prompt {
 public:
  explicit Prompt(Stream& stream) : stream_(stream) {}

  Status append_chat(std::span<const thimble_message> messages);
  Status append_parts(std::span<const thimble_prompt_part> parts);
  void append_text(const thimble_text& text);
  Status append_tokens(std::span<const uint32_t> tokens, bool starts_turn);
  void ask(const thimble_text& question);           // In a temporary fork.
  void ask_of_frame(const thimble_text& question);  // In an isolated one, after the latest frame.
  Status ask(std::span<const uint32_t> tokens, kv::ForkView view);

  // Makes the stream equal to a whole prompt, and returns the tokens reused.
  Result<uint64_t> replace(const thimble_prompt& prompt);
  Status undo();

  // Gives up what has not been computed.
  void abandon();

  bool at_reply_opening() const { return turns_.at_reply_opening; }
  void start_reply() { turns_.at_reply_opening = false; }
  void reset() { turns_ = {}; }  // When the stream has been cleared.
  void transfer(Transfer& transfer);

 private:
  struct Turns {
    bool in_turn = false;
    bool at_reply_opening = false;
    uint64_t undo_floor = 0;  // Before it, turns came together in one prompt and have no marks.
    kv::Range system_pin;     // What the system prompt added to the pinned prefix.
  };

  Status open_turn(std::span<const thimble_prompt_part> parts = {});
  void enter_turn(std::span<const thimble_prompt_part> parts);
  Status pin_system_prompt(const PrefixClaim& system);
  void truncate(const Cut& cut);

  Stream& stream_;
  Turns turns_;
};

}  // namespace thimble::session
