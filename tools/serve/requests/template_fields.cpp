#include "tools/serve/requests/template_fields.h"

#include "tools/host/failure.h"
#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

void blaming(const char* field, const auto& work) {
  try {
    work();
  } catch (const Failure& failure) {
    throw ApiError(400, failure.what(), field);
  }
}

void require_template(const char* field, const chat::Composer& composer) {
  blaming(field, [&] { composer.require_template(field); });
}

void read_arguments(const Json& given, const chat::Composer& composer, Json& arguments) {
  constexpr const char* kName = "chat_template_kwargs";
  if (given.is_null()) return;
  if (!given.is_object()) refuse(kName, "must be an object");
  for (auto argument = given.begin(); argument != given.end(); ++argument) {
    require_template(kName, composer);
    blaming(kName, [&] { chat::check_argument_name(argument.key()); });
    arguments[argument.key()] = *argument;
  }
}

// A template may take the level itself, or only a switch.
void read_effort(const Json& given, const chat::Composer& composer, Json& arguments) {
  constexpr const char* kName = "reasoning_effort";
  if (given.is_null()) return;
  const bool none = given == "none";
  if (!none && given != "minimal" && given != "low" && given != "medium" && given != "high" &&
      given != "xhigh")
    refuse(kName, "must be none, minimal, low, medium, high or xhigh");
  const chat::Template* source = composer.find_template();
  const bool takes_level = source != nullptr && source->reads(kName);
  const bool takes_switch = source != nullptr && source->reads("enable_thinking");
  if (takes_level) arguments[kName] = given;
  if (takes_switch) arguments["enable_thinking"] = !none;
  const bool may_reason = source != nullptr && source->spells_reasoning();
  if (!takes_level && !takes_switch && (may_reason || !none))
    refuse(kName, "is not supported, since this model's chat template has no such setting");
}

chat::Ending read_ending(const Json& body, const chat::Composer& composer) {
  bool continues = false;
  read_flag(body, "continue_final_message", continues);
  bool opens_reply = !continues;
  read_flag(body, "add_generation_prompt", opens_reply);
  if (continues && opens_reply)
    refuse("continue_final_message", "cannot go with add_generation_prompt");
  if (opens_reply) return chat::Ending::reply_opening;
  require_template(continues ? "continue_final_message" : "add_generation_prompt", composer);
  return continues ? chat::Ending::continued_message : chat::Ending::last_turn;
}

}  // namespace

TemplateFields read_template_fields(const Json& body, const Options& options) {
  if (!member(body, "chat_template").is_null())
    refuse("chat_template", "is not supported; the model's own is used");
  if (member(body, "parse_special") == true)
    refuse("parse_special", "is only for /v1/completions; a message is always plain text");
  const chat::Composer& composer = *options.composer;
  TemplateFields fields = {options.chat_template.arguments, read_ending(body, composer),
                           shows_special_tokens(body, options)};
  read_effort(member(body, "reasoning_effort"), composer, fields.arguments);
  read_arguments(member(body, "chat_template_kwargs"), composer, fields.arguments);
  return fields;
}

void refuse_template_fields(const Json& body) {
  for (const char* name : {"chat_template", "chat_template_kwargs", "reasoning_effort",
                           "continue_final_message", "add_generation_prompt"}) {
    if (const Json& given = member(body, name); !given.empty() && given != false)
      refuse(name, "is only for /v1/chat/completions");
  }
}

bool shows_special_tokens(const Json& body, const Options& options) {
  bool skips = !options.chat_template.shows_special_tokens;
  read_flag(body, "skip_special_tokens", skips);
  return !skips;
}

}  // namespace thimble::host::serve
