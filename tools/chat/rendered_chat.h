#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/chat/conversation.h"
#include "tools/chat/prompt.h"
#include "tools/chat/template.h"

namespace thimble::host::chat {

// A conversation that a template has rendered, cut down to what the session is to be given.
class RenderedChat {
 public:
  enum class Reasoning : uint8_t { unopened, open, closed };

  RenderedChat(const Template& source, const Conversation& chat, const Json* arguments);

  Reasoning reasoning() const;  // Where the prompt leaves the reply's.
  void append(std::string_view template_text);
  Prompt to_prompt() &&;

 private:
  void list_turns();
  Rendering render(std::span<const Turn> turns) const;
  void render_after_reply();
  void cut_at_continued_message();
  std::string render_pinned_opening() const;

  const Template& template_;
  const Conversation& chat_;
  TemplateInputs inputs_;
  std::vector<Turn> turns_;
  Rendering rendering_;
  Layout layout_;
};

}  // namespace thimble::host::chat
