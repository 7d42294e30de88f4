#include "tools/chat/composer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tools/chat/rendered_chat.h"
#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

using NamedTexts = std::map<std::string_view, std::string_view>;
using Place = ReplySplitter::Place;
using Reasoning = RenderedChat::Reasoning;

constexpr size_t kStreamedHeadBytes = 64 << 10;

NamedTexts list_texts(const ModelFile& model, decltype(thimble_list_special_tokens) list) {
  NamedTexts texts;
  const auto add = [](void* out, const thimble_named_text* text) {
    static_cast<NamedTexts*>(out)->emplace(text->name, std::string_view(text->text, text->bytes));
  };
  check(list(model.file.get(), add, &texts), model.path);
  return texts;
}

std::map<uint32_t, std::string_view> list_control_tokens(const ModelFile& model) {
  std::map<uint32_t, std::string_view> tokens;
  const auto add = [](void* out, uint32_t token, const char* text, size_t bytes) {
    static_cast<decltype(tokens)*>(out)->emplace(token, std::string_view(text, bytes));
  };
  check(thimble_list_control_tokens(model.file.get(), add, &tokens), model.path);
  return tokens;
}

// Such tokens come late in a vocabulary.
std::optional<uint32_t> find_token(const Model& model, std::string_view spelling) {
  for (uint32_t token = model.shape().vocabulary; token-- > 0;) {
    if (model.token_text(token) == spelling) return token;
  }
  return std::nullopt;
}

bool has_system_text(const Conversation& chat) {
  return chat.earlier_system != nullptr ||
         std::ranges::any_of(chat.messages,
                             [](const Message& one) { return one.role == THIMBLE_ROLE_SYSTEM; });
}

// Whether it has nothing that only a template can write.
bool is_plain(const Conversation& chat) {
  return chat.tools == nullptr && chat.ending == Ending::reply_opening &&
         (chat.arguments == nullptr || chat.arguments->empty()) &&
         std::ranges::none_of(chat.messages,
                              [](const Message& one) { return one.role_name() == "tool"; });
}

// A schema leaves the model no way to open or close reasoning. So the prompt opens it if it was
// asked for, and the schema then waits for the closing tag. Returns where the reply now starts.
Reasoning fit_to_schema(RenderedChat& rendered, const Template& source, bool asked_to_think,
                        const Model& model, ReplyStyle& reply) {
  const auto [opening, closing] = source.reasoning_tags();
  const Reasoning place = rendered.reasoning();
  const bool opens = place == Reasoning::unopened && asked_to_think && source.spells_reasoning();
  if (!opens && place != Reasoning::open) return Reasoning::closed;

  reply.schema_trigger = find_token(model, closing);
  if (reply.schema_trigger) {
    if (opens) rendered.append(std::string(opening) + '\n');
    return Reasoning::open;
  }
  if (!opens) rendered.append(std::string(closing) + "\n\n");
  return Reasoning::closed;
}

}  // namespace

thimble_sampling ReplyStyle::apply_to(thimble_sampling sampling) const {
  sampling.shown_tokens = shown_tokens.data();
  sampling.shown_token_count = shown_tokens.size();
  sampling.schema_trigger = schema_trigger ? &*schema_trigger : nullptr;
  return sampling;
}

Composer::Composer(const ModelFile& model) : has_tables_(model.shape.chat_format != nullptr) {
  model.require_text();
  Json special_tokens = Json::object();
  for (const auto& [name, text] : list_texts(model, thimble_list_special_tokens))
    special_tokens[std::string(name)] = text;
  try {
    for (const auto& [name, source] : list_texts(model, thimble_list_chat_templates)) {
      if (name == "default") default_template_.emplace(source, special_tokens);
      if (name == "tool_use") tool_template_.emplace(source, special_tokens);
    }
  } catch (const Failure& failure) {
    obstacle_ = failure.what();  // Raw text needs no template.
  }

  const Template* source = find_template();
  const auto [opening, closing] = source != nullptr ? source->reasoning_tags() : ReasoningTags{};
  for (const auto& [token, spelling] : list_control_tokens(model)) {
    control_tokens_.push_back(token);
    if (opening.starts_with(spelling) || closing == spelling) reasoning_tokens_.push_back(token);
  }
}

const Template* Composer::find_template(bool has_tools) const {
  if (tool_template_ && (has_tools || !default_template_)) return &*tool_template_;
  return default_template_ ? &*default_template_ : nullptr;
}

void Composer::require_chat(std::string_view hint) const {
  if (can_chat()) return;
  if (!obstacle_.empty()) fail("{}; {}", obstacle_, hint);
  fail("the model has no chat format; {}", hint);
}

const Template& Composer::require_template(std::string_view feature) const {
  if (const Template* source = find_template()) return *source;
  if (!obstacle_.empty()) fail("{} needs a template, and {}", feature, obstacle_);
  fail(
      "{} needs the model's own chat template, and its file has none; convert it again, without "
      "--chat-format",
      feature);
}

bool Composer::lets_text_stream() const {
  return find_template() == nullptr || find_template()->copies_text();
}

size_t Composer::streamed_head_bytes() const {
  return find_template() != nullptr ? kStreamedHeadBytes : 0;
}

ReplyStyle Composer::raw_reply(bool shows_special_tokens) const {
  return shows_special_tokens ? ReplyStyle{.shown_tokens = control_tokens_} : ReplyStyle{};
}

Composition Composer::compose(const Conversation& chat, const Model& model) const {
  ReplyStyle reply = raw_reply(chat.shows_special_tokens);
  const Template* source = find_template(chat.tools != nullptr);
  // The tables have a place for a system's text even where the template has none.
  if (source == nullptr ||
      (has_tables_ && source->refuses_system() && has_system_text(chat) && is_plain(chat)))
    return {compose_with_tables(chat), reply};

  // Under a schema a model thinks only if it is asked to, or cannot be told not to.
  const Json* arguments = chat.arguments;
  const Json thinking = arguments != nullptr ? member(*arguments, "enable_thinking") : Json();
  Json without_thinking;
  if (chat.has_schema && thinking.is_null()) {
    if (arguments != nullptr) without_thinking = *arguments;
    without_thinking["enable_thinking"] = false;
    arguments = &without_thinking;
  }
  RenderedChat rendered(*source, chat, arguments);
  const Reasoning reasoning = chat.has_schema
                                  ? fit_to_schema(rendered, *source, thinking == true, model, reply)
                                  : rendered.reasoning();

  const bool continued = chat.ending == Ending::continued_message;
  if (reasoning == Reasoning::open) {
    reply.splitter = {source->reasoning_tags(),
                      continued ? Place::reasoning : Place::before_reasoning};
  } else if (reasoning == Reasoning::unopened || !continued) {
    reply.splitter = {source->reasoning_tags(), Place::start};
  }
  if (!chat.shows_special_tokens) reply.shown_tokens = reasoning_tokens_;
  return {std::move(rendered).to_prompt(), reply};
}

Prompt Composer::compose_with_tables(const Conversation& chat) const {
  if (chat.tools != nullptr) require_template("a list of tools");
  if (chat.ending != Ending::reply_opening) require_template("a prompt with no reply's opening");
  for (const Message& message : chat.messages) {
    if (message.role_name() == "tool") require_template("the role tool");
  }
  std::vector<thimble_message> messages = borrow(chat.messages);
  messages.back().text.read = chat.rest.read;
  messages.back().text.context = chat.rest.context;
  return Prompt(std::move(messages));
}

}  // namespace thimble::host::chat
