// Makes a model's prompts from chats: with its own template, or else with its chat format's tables.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/chat/constraint.h"
#include "tools/chat/conversation.h"
#include "tools/chat/model_template.h"
#include "tools/chat/prompt.h"
#include "tools/host/model/model.h"

namespace thimble::host::chat {

// How the reply to a prompt is to be sampled and read.
struct ReplyStyle {
  ReplySplitter splitter;  // For a ReplyAssembler.
  std::span<const uint32_t> shown_tokens;
  std::optional<uint32_t> schema_trigger;
  std::optional<uint32_t> trigger_opening;
  std::shared_ptr<const Constraint> constraint;  // The caller's, from Composer::compile.

  thimble_sampling apply_to(thimble_sampling sampling) const;  // The result points into this.
  api::Status constrain(api::Session& session) const;          // With no constraint, it lifts any.
  bool may_call() const { return constraint && constraint->may_call(); }
};

struct Composition {
  Prompt prompt;
  ReplyStyle reply;
};

// It outlives the model's file, and several threads may use it at once. Everything here throws a
// Failure that says what to do.
class Composer {
 public:
  explicit Composer(const ModelFile& model);

  bool can_chat() const { return has_tables_ || find_template() != nullptr; }
  // The hint says what to do with a model that takes only raw text.
  void require_chat(std::string_view hint) const;
  // Refuses a feature that the tables lack, by this name.
  const Template& require_template(std::string_view feature) const;
  const Template* find_template(bool has_tools = false) const;

  // Whether a message may have a `rest`, and how much of it should be in memory first.
  bool lets_text_stream() const;
  size_t streamed_head_bytes() const;

  // Null if there are neither tools nor a schema. It takes `most_bytes` while it works.
  std::shared_ptr<const Constraint> compile(const ToolUse& tools, const ReplySchema& schema,
                                            uint32_t most_bytes) const;
  Composition compose(const Conversation& chat, const Model& model) const;
  // Whether the template alone would leave out any of the chat's tools, calls or results.
  bool adapts(const Conversation& chat) const;
  ReplyStyle raw_reply(bool shows_special_tokens) const;

 private:
  const ModelTemplate* choose_template(bool has_tools) const;
  const ToolFormat& tool_format(bool has_tools) const;
  bool suits_tables(const Conversation& chat, const ModelTemplate* chosen) const;
  Composition compose_with_template(const Conversation& given, const ModelTemplate& chosen,
                                    const ToolFormat& format, const Model& model) const;

  bool has_tables_;
  std::optional<ModelTemplate> default_template_;
  std::optional<ModelTemplate> tool_template_;
  ToolFormat plain_format_;
  std::string obstacle_;  // Why a template could not be used.
  std::vector<uint32_t> control_tokens_;
  std::vector<uint32_t> reasoning_tokens_;  // Those of them that are part of a reasoning tag.
};

}  // namespace thimble::host::chat
