// One of a model's chat templates, run as transformers' apply_chat_template runs it.
#pragma once

#include <algorithm>
#include <ctime>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "tools/chat/message_values.h"
#include "tools/chat/reasoning.h"

namespace thimble::host::chat {

// What a template is given beside the messages.
struct TemplateInputs {
  const Json* tools = nullptr;
  const Json* arguments = nullptr;  // An object.
  std::time_t now = 0;
  std::function<void(uint64_t bytes)> admit;  // Is told how much memory a rendering is to hold.
  std::string_view tools_variable = "tools";
  bool are_samples = false;  // They get little time, since every start renders them.
};

// Several threads may use one at once. Everything here throws a Failure.
class Template {
 public:
  // `special_tokens` is an object with members such as bos_token.
  Template(std::string_view source, Json special_tokens);

  Rendering render(std::span<const Turn> turns, bool opens_reply,
                   const TemplateInputs& inputs) const;

  bool reads(std::string_view variable) const { return jinja::mentions(root_, variable); }
  const ReasoningTags& reasoning_tags() const { return reasoning_tags_; }
  bool spells_reasoning() const { return spells_reasoning_; }
  std::string_view sequence_start()
      const;  // The BOS token, if the template writes it by that name.

  // These are found by rendering samples.
  bool copies_text() const { return copies_text_; }  // A user's, at most trimming it.
  bool refuses_system() const { return refuses_system_; }
  const std::string& reply_closing() const { return reply_closing_; }
  const std::string& user_opening() const { return user_opening_; }
  const std::string& picture_placeholder() const { return picture_placeholder_; }

 private:
  Rendering render_as(const MessageShape& shape, std::span<const Turn> turns, bool opens_reply,
                      const TemplateInputs& inputs, const jinja::Limits& limits) const;
  Rendering render_sample(std::initializer_list<Turn> turns) const;
  void find_content_shape();
  void find_user_opening();
  void find_picture_placeholder();

  jinja::Node root_;
  Json special_tokens_;
  ReasoningTags reasoning_tags_;
  bool spells_reasoning_;
  MessageShape shape_;
  bool copies_text_ = false;
  bool refuses_system_ = false;
  std::string reply_closing_;
  std::string user_opening_;
  std::string picture_placeholder_;
};

inline size_t common_prefix_bytes(std::string_view one, std::string_view other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

}  // namespace thimble::host::chat
