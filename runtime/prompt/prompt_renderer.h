#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "format/text_tables.h"
#include "runtime/prompt/image_renderer.h"
#include "thimble/thimble.h"

namespace thimble::prompt {

// Where a prompt falls in its stream, which decides what the chat format puts before it.
enum class PromptPlace : uint8_t {
  stream_start,
  after_system_turn,  // The one that opens the stream.
  after_closed_turn,
  inside_turn,  // A reply, or a prompt that was cancelled: its turn is closed first.
};

// A frame that stands alone is shown as a picture, or as a video that has no other.
enum class FrameForm : uint8_t { picture, video };

// Renders a prompt as runs of text and the control tokens between them. The tokenizer cannot
// tell a chat format's text from a message's, so the two merge as they do in the reference.
class PromptRenderer {
 public:
  enum class Ending : uint8_t { last_turn, reply_opening };

  // Stands for the tokens of a tile.
  static constexpr uint32_t kTile = kNoToken - 1;

  // Some bytes, or a control token, or kTile. It may be none of them.
  struct Item {
    uint32_t bytes = 0;
    uint32_t token = kNoToken;
    const schema::Turn* turn = nullptr;  // If the bytes are a message's. Its last item has none.
  };

  PromptRenderer() = default;
  explicit PromptRenderer(const thimble_text& text) : text_(text) {}
  PromptRenderer(const schema::Model& model, std::span<const thimble_message> messages,
                 PromptPlace place, Ending ending, const ImageCalls* images = nullptr);

  // A stream of frames is one turn of the user's, which each question closes in its own way.
  static PromptRenderer frame(const schema::Model& model, uint64_t milliseconds, bool first);
  static PromptRenderer question(const schema::Model& model, const thimble_text& text);
  // A chat of its own, whose one message is a frame and then the text.
  static PromptRenderer frame_question(const schema::Model& model, const thimble_text& text,
                                       FrameForm form);

  // Writes the item's bytes to `room`, which is not empty.
  Item next(std::span<char> room);

  // Each takes what it writes off the front of its first argument.
  static Item read_symbol(std::span<const uint32_t>& symbols, std::span<char> room);
  static uint32_t read_text(thimble_text& text, std::span<char> room);

  // Of the latest kTile. A frame has no image.
  const thimble_image* image() const { return image_; }
  uint32_t tile() const { return image_renderer_.tile(); }

  bool done() const { return stage_ == Stage::done; }

 private:
  // What comes when template_ and then text_ have run out.
  enum class Stage : uint8_t {
    default_system_turn,
    turn,
    content,
    picture,
    turn_closing,
    frame,
    question,
    frame_question,
    end,
    done
  };

  enum class Follows : uint8_t { stream_opening, first_system_turn, other };

  bool advance();  // Says whether a tile comes next.
  void advance_content();
  void advance_frame();
  void advance_question();
  bool advance_frame_question();
  const schema::Turn& turn_of(const thimble_message& message) const;

  const schema::ChatFormat* chat_ = nullptr;
  const schema::Vision* vision_ = nullptr;
  const ImageCalls* images_ = nullptr;
  std::span<const thimble_message> messages_;
  const schema::Turn* turn_ = nullptr;  // Of the first message, once it has been opened.
  std::span<const uint32_t> template_;
  thimble_text text_{};
  thimble_text question_{};
  const thimble_image* image_ = nullptr;
  ImageRenderer image_renderer_;
  std::array<char, kMaxTimeBytes> time_{};  // At its end.
  uint8_t time_bytes_ = 0;
  uint32_t step_ = 0;  // Within a message, a frame or a question.
  Stage stage_ = Stage::end;
  Ending ending_ = Ending::last_turn;
  Follows follows_ = Follows::other;
};

}  // namespace thimble::prompt
