// A chat in the form that the library takes.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "thimble/thimble.hpp"
#include "tools/chat/turn.h"

namespace thimble::host::chat {

// What a rendering stands for, beyond its bytes.
struct Layout {
  size_t pinned_bytes = 0;
  std::string_view picture_placeholder;
  std::vector<const thimble_image*> pictures;
  thimble_text marked_text{};  // Stands where the mark does, if it has a read function.
};

// It borrows the messages' pictures, and for a model with no template their texts too. A session
// borrows it in turn while it reads.
class Prompt {
 public:
  Prompt();
  // For the tables. `rest` gives more of the last turn, if it has a read function.
  Prompt(std::span<const Turn> turns, const thimble_text& rest);
  Prompt(Rendering rendering, const Layout& layout);
  Prompt(Prompt&&) noexcept;
  Prompt& operator=(Prompt&&) noexcept;
  ~Prompt();

  thimble_prompt whole() const;
  api::Status append_to(api::Session& session) const;

  uint64_t held_bytes() const;
  // All that a template wrote. For the tables, only the turns that tools, calls or results are in.
  std::string_view rendered() const { return text_ ? std::string_view(*text_) : ""; }
  uint64_t rendered_bytes() const { return rendered().size(); }
  size_t pinned_bytes() const { return pinned_bytes_; }  // Of that text.
  uint64_t outside_bytes() const;                        // Of the text that is not the template's.

 private:
  class Tail;

  std::vector<thimble_message> messages_;
  std::unique_ptr<std::string> text_;  // It is pointed into, wherever this moves.
  std::vector<thimble_prompt_part> parts_;
  std::unique_ptr<Tail> tail_;
  size_t pinned_bytes_ = 0;
};

// Of a streamed message's end, only so much white space can be trimmed.
constexpr size_t kHeldTailBytes = 4096;

// For a prompt that its user has templated by hand: every control token's spelling counts.
inline thimble_prompt_part as_template(std::string_view text) {
  return {.kind = THIMBLE_PART_TEMPLATE, .text = api::text(text)};
}

}  // namespace thimble::host::chat
