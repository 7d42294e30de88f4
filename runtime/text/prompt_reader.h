#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "format/model_generated.h"
#include "platform/status.h"
#include "thimble/thimble.h"

namespace thimble {

// Where a prompt falls in its stream, which decides what the chat format puts before it.
enum class PromptPlace : uint8_t {
  stream_start,
  after_closed_turn,
  inside_turn,  // A reply, or a prompt that was cancelled: its turn is closed first.
};

// Turns text or chat messages into tokens a run at a time, in bounded memory and bounded time.
class PromptReader {
 public:
  PromptReader() = default;
  PromptReader(Arena& arena, const schema::Model& model);

  // The text and the messages' array are borrowed until done(); `text` itself is copied.
  void start_text(const thimble_text& text, bool with_bos);
  Status start_chat(std::span<const thimble_message> messages, PromptPlace place);

  // After start_chat at the start of a stream: how many tokens run to the end of the system turn.
  uint64_t system_tokens() const;

  // Fills `tokens` unless the prompt ends first, and returns how many it wrote.
  uint32_t read(std::span<uint32_t> tokens);

  // True as soon as the last token has been read, and before any prompt.
  bool done() const;
  void abandon();
};

// The bytes of a token below the decoder's vocabulary. Ids that the tokenizer lacks have none.
std::span<const char> token_text(const schema::Tokenizer& tokenizer, uint32_t token);

}  // namespace thimble
