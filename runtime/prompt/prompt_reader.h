#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "format/llama_only.h"
#include "format/model_generated.h"
#include "platform/status.h"
#include "runtime/prompt/part_renderer.h"
#include "runtime/prompt/prepared_prompt.h"
#include "runtime/prompt/prompt_renderer.h"
#include "runtime/tokenizer/tokenizer.h"
#include "runtime/tokenizer/trimmer.h"
#include "thimble/thimble.h"

namespace thimble::prompt {

// Raw text gets a BOS only at the start of a stream, and a prefix space unless it continues one.
enum class TextPlace : uint8_t { stream_start, alone, continuation };

// A microcontroller renders no templates, so its flash is spared them.
constexpr bool kTakesParts = !kLlamaOnly;

inline std::span<const thimble_prompt_part> parts_of(const thimble_prompt& prompt) {
  return {prompt.parts, kTakesParts ? static_cast<size_t>(prompt.part_count) : 0};
}
inline bool is_chat(const thimble_prompt& prompt) {
  return prompt.message_count > 0 || !parts_of(prompt).empty();
}

inline bool has_images(std::span<const thimble_message> messages,
                       std::span<const thimble_prompt_part> parts) {
  for (const thimble_message& message : messages) {
    if (message.image_count > 0) return true;
  }
  return kTakesParts &&
         std::ranges::count(parts, THIMBLE_PART_IMAGE, &thimble_prompt_part::kind) > 0;
}

// Turns text, messages or parts into tokens a run at a time, in bounded memory and bounded time.
class PromptReader {
 public:
  // One read takes in about this much text at most.
  static constexpr uint32_t kBytesPerRead = 64 * kKiB;

  PromptReader(Arena& arena, const schema::Model& model);

  // Before any chat that has images.
  void enable_images(const ImageCalls* images) { images_ = images; }

  // The text and the arrays are borrowed until done(); `text` itself is copied.
  void start_text(const thimble_text& text, TextPlace place);
  Status start_chat(std::span<const thimble_message> messages, PromptPlace place);
  Status start_parts(std::span<const thimble_prompt_part> parts, bool opens_stream);
  // As the start of a stream. It reads nothing of a prompt of ids.
  Status start_whole(const thimble_prompt& prompt);

  // The index in a whole chat of what an undo would take back: all after its last reply. The chat's
  // length spares a pass, if it is known.
  uint64_t last_turn_start(const thimble_prompt& chat, uint64_t chat_tokens = 0);

  void start_frame(uint64_t milliseconds, bool first, uint64_t key);
  void start_question(const thimble_text& text);
  void start_frame_question(const thimble_text& text, FrameForm form, uint64_t key);

  // After start_chat at the start of a stream: how many tokens run to the end of the system turn.
  // After start_parts there: how many are pinned. Zero after any other start.
  uint64_t system_tokens() const { return system_tokens_; }
  uint64_t system_hash() const { return system_hash_; }  // Of those tokens.

  // Fills `tokens` unless the prompt or kBytesPerRead ends first, and returns how many it wrote.
  // That may be none, since some bytes have no token. Its patch tokens are all of one tile, and it
  // goes on to the next only if `new_tile` allows it.
  uint32_t read(std::span<uint32_t> tokens, bool new_tile = true) {
    return done_ ? 0 : read_(*this, tokens, new_tile);
  }

  // The tile that the latest patch tokens came from.
  const Tile& tile() const { return tile_; }

  // True as soon as the last token has been read, and before any prompt.
  bool done() const { return done_; }
  void abandon() { done_ = true; }
  tokenizer::Tokenizer& idle_tokenizer() { return tokenizer_; }  // Lent while it is done.

 private:
  struct RunCursor {
    const TokenRun* run;
    uint32_t offset_bytes;
    uint32_t tokens;
  };

  void start(const PromptRenderer& renderer, bool continues);
  void start(const PartRenderer& renderer, bool continues);
  Status start_prepared(const PreparedPrompt& prepared);
  uint32_t read_prepared(std::span<uint32_t> tokens, bool new_tile);
  uint64_t skip_all();
  uint64_t count_system_tokens(std::span<const thimble_message> messages);
  uint64_t hash_system_tokens();
  auto on_renderer(const auto& call) {
    return kTakesParts && reads_parts_ ? call(part_renderer_) : call(renderer_);
  }
  bool rendered_all();
  uint32_t read_rendered(std::span<uint32_t> tokens, bool new_tile);
  uint32_t feed_tokenizer();
  void start_tile();
  uint32_t next_patch();

  const schema::Model& model_;
  const ImageCalls* images_ = nullptr;
  // Only start() names read_rendered, so a program whose prompts are all ids links no tokenizer.
  uint32_t (*read_)(PromptReader& reader, std::span<uint32_t> tokens, bool new_tile) = nullptr;
  tokenizer::Tokenizer tokenizer_;
  union {
    PromptRenderer renderer_{};
    PartRenderer part_renderer_;
    RunCursor cursor_;
  };
  static_assert(sizeof(PartRenderer) <= sizeof(PromptRenderer));
  tokenizer::Trimmer trimmer_;
  Tile tile_;
  bool in_tile_ = false;
  bool reads_parts_ = false;
  uint64_t system_tokens_ = 0;
  uint64_t system_hash_ = 0;
  // A token waits here until it is known whether it is the last, whose logits the caller needs.
  uint32_t held_ = kNoToken;
  bool done_ = true;
};

}  // namespace thimble::prompt
