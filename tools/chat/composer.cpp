#include "tools/chat/composer.h"

#include <algorithm>
#include <exception>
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

bool has_system_text(const Conversation& chat) {
  return chat.earlier_system != nullptr ||
         std::ranges::any_of(chat.messages,
                             [](const Message& one) { return one.role == THIMBLE_ROLE_SYSTEM; });
}

// What the chat has that the tables cannot write, if anything.
std::string_view template_feature(const Conversation& chat) {
  if (chat.ending != Ending::reply_opening) return "a prompt with no reply's opening";
  return chat.arguments != nullptr && !chat.arguments->empty() ? "a template's argument" : "";
}

// Whether its very first token may be constrained.
bool is_held(const Conversation& chat) {
  return chat.has_schema || (chat.may_call() && chat.tools->choice == ToolUse::Choice::required);
}

// Such a reply has no way to open or close reasoning. So the prompt opens it if it was asked for,
// and the constraint then waits for the closing tag. Returns where the reply now starts.
Reasoning fit_to_constraint(RenderedChat& rendered, const ModelTemplate& chosen,
                            bool asked_to_think, const Model& model, ReplyStyle& reply) {
  const auto [opening, closing] = chosen.source.reasoning_tags();
  const Reasoning place = rendered.reasoning();
  const bool opens =
      place == Reasoning::unopened && asked_to_think && chosen.source.spells_reasoning();
  if (!opens && place != Reasoning::open) return Reasoning::closed;

  reply.schema_trigger = chosen.reasoning_tokens(model).closing;
  if (reply.schema_trigger) {
    if (opens) rendered.append(std::string(opening) + '\n');
    return Reasoning::open;
  }
  if (!opens) rendered.append(std::string(closing) + "\n\n");
  return Reasoning::closed;
}

// A model may mention a call's marker as it thinks, which must not open a call.
void hold_off_calls(Reasoning place, const ModelTemplate& chosen, const Model& model,
                    ReplyStyle& reply) {
  if (place == Reasoning::closed || !chosen.source.spells_reasoning()) return;
  const auto [opening, closing] = chosen.reasoning_tokens(model);
  if (place == Reasoning::open || opening) reply.schema_trigger = closing;
  if (place == Reasoning::unopened && closing) reply.trigger_opening = opening;
}

// A template may fail on a chat's calls, their ids or a tool's schema. Each of these leaves less to
// it than the one before.
std::vector<ToolFormat> formats_to_try(const Conversation& chat, const ToolFormat& own) {
  using enum ToolFormat::Listing;
  if (chat.verbatim) return {{own.syntax, tools_variable, true, true}};
  std::vector<ToolFormat> formats = {own};
  const auto uses_tools = [](const Message& one) {
    return one.is_result() || !one.calls().empty();
  };
  if (own.listing == plain_prompt) return formats;
  if (std::ranges::any_of(chat.messages, uses_tools)) formats.push_back({own.syntax, own.listing});
  if (chat.may_call()) formats.push_back({own.syntax});
  return formats;
}

}  // namespace

thimble_sampling ReplyStyle::apply_to(thimble_sampling sampling) const {
  sampling.shown_tokens = shown_tokens.data();
  sampling.shown_token_count = shown_tokens.size();
  sampling.schema_trigger = schema_trigger ? &*schema_trigger : nullptr;
  sampling.trigger_opening = trigger_opening ? &*trigger_opening : nullptr;
  return sampling;
}

api::Status ReplyStyle::constrain(api::Session& session) const {
  return constraint ? constraint->apply_to(session) : session.constrain("");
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
  const ModelTemplate* chosen = choose_template(has_tools);
  return chosen != nullptr ? &chosen->source : nullptr;
}

const ToolFormat& Composer::tool_format(bool has_tools) const {
  const ModelTemplate* chosen = choose_template(has_tools);
  return chosen != nullptr ? chosen->tool_format : plain_format_;
}

const ModelTemplate* Composer::choose_template(bool has_tools) const {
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

std::shared_ptr<const Constraint> Composer::compile(const ToolUse& tools, const ReplySchema& schema,
                                                    uint32_t most_bytes) const {
  if (!tools.list.empty()) {
    return std::make_shared<Constraint>(tools, tool_format(tools.may_call()).syntax, schema,
                                        most_bytes);
  }
  return schema.text.empty() ? nullptr : std::make_shared<Constraint>(schema, most_bytes);
}

bool Composer::adapts(const Conversation& chat) const {
  const ToolFormat& format = tool_format(chat.may_call());
  const auto is_adapted = [&format](const Message& one) {
    return (one.is_result() && !format.template_writes_results) ||
           (!one.calls().empty() && !format.template_writes_calls);
  };
  return find_template() != nullptr &&
         ((chat.may_call() && format.listing != ToolFormat::Listing::tools_variable) ||
          std::ranges::any_of(chat.messages, is_adapted));
}

// The tables have a place for a system's text even where the template has none.
bool Composer::suits_tables(const Conversation& chat, const ModelTemplate* chosen) const {
  const std::string_view feature = template_feature(chat);
  if (chosen == nullptr && !feature.empty()) require_template(feature);
  return chosen == nullptr || (has_tables_ && feature.empty() && has_system_text(chat) &&
                               chosen->source.refuses_system());
}

Composition Composer::compose(const Conversation& chat, const Model& model) const {
  const bool has_tools = chat.verbatim ? chat.tools != nullptr : chat.may_call();
  const ModelTemplate* chosen = choose_template(has_tools);
  if (suits_tables(chat, chosen)) {
    const ToolFormat format = {tool_format(has_tools).syntax};
    return {Prompt(TurnList(chat, format, /*takes_system=*/true).turns(), chat.rest),
            raw_reply(chat.shows_special_tokens)};
  }
  std::exception_ptr first_failure;
  for (const ToolFormat& format : formats_to_try(chat, chosen->tool_format)) {
    // A template for tools may not run without them.
    const bool lists = format.listing != ToolFormat::Listing::plain_prompt;
    try {
      return compose_with_template(chat, *choose_template(has_tools && lists), format, model);
    } catch (const Failure&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

Composition Composer::compose_with_template(const Conversation& given, const ModelTemplate& chosen,
                                            const ToolFormat& format, const Model& model) const {
  // A reply that is held thinks only if it is asked to, or cannot be told not to.
  Conversation chat = given;
  const Json thinking =
      chat.arguments != nullptr ? member(*chat.arguments, "enable_thinking") : Json();
  Json without_thinking;
  if (is_held(chat) && thinking.is_null()) {
    if (chat.arguments != nullptr) without_thinking = *chat.arguments;
    without_thinking["enable_thinking"] = false;
    chat.arguments = &without_thinking;
  }
  ReplyStyle reply = raw_reply(chat.shows_special_tokens);
  RenderedChat rendered(chosen.source, chat, format);
  const Reasoning reasoning =
      is_held(chat) ? fit_to_constraint(rendered, chosen, thinking == true, model, reply)
                    : rendered.reasoning();
  if (!is_held(chat) && chat.may_call()) hold_off_calls(reasoning, chosen, model, reply);

  const ReasoningTags& tags = chosen.source.reasoning_tags();
  const bool continued = chat.ending == Ending::continued_message;
  if (reasoning == Reasoning::open) {
    reply.splitter = {tags, continued ? Place::reasoning : Place::before_reasoning};
  } else if (reasoning == Reasoning::unopened || !continued) {
    reply.splitter = {tags, Place::start};
  }
  if (!chat.shows_special_tokens) reply.shown_tokens = reasoning_tokens_;
  return {std::move(rendered).to_prompt(), reply};
}

}  // namespace thimble::host::chat
