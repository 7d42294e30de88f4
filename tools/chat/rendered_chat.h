#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/chat/conversation.h"
#include "tools/chat/prompt.h"
#include "tools/chat/template.h"
#include "tools/chat/turn_list.h"

namespace thimble::host::chat {

// A conversation that a template has rendered, cut down to what the session is to be given.
class RenderedChat {
 public:
  enum class Reasoning : uint8_t { unopened, open, closed };

  RenderedChat(const Template& source, const Conversation& chat, const ToolFormat& format);
  RenderedChat(const RenderedChat&) = delete;
  RenderedChat& operator=(const RenderedChat&) = delete;

  Reasoning reasoning() const;  // Where the prompt leaves the reply's.
  void append(std::string_view template_text);
  Prompt to_prompt() &&;

 private:
  void place_pictures();
  void mark_last_turn();
  Rendering render(std::span<const Turn> turns) const;
  void render_as_new_chat();
  void render_after_reply();
  size_t render_after(const Turn& reply);
  void admit(uint64_t bytes) const;
  void cut_at_continued_message();
  std::string render_pinned_opening() const;

  const Template& template_;
  const Conversation& chat_;
  const TurnList list_;
  TemplateInputs inputs_;
  std::vector<Turn> turns_;
  Rendering rendering_;
  Layout layout_;
};

}  // namespace thimble::host::chat
