#include "tools/serve/requests/template_fields.h"

#include <optional>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

void require_template(const char* field, const chat::Composer& composer) {
  blaming(field, [&] { composer.require_template(field); });
}

void read_arguments(const Json& body, const chat::Composer& composer, Json& arguments) {
  constexpr const char* kName = "chat_template_kwargs";
  const Json& given = read_object(body, kName);
  for (auto argument = given.begin(); argument != given.end(); ++argument) {
    require_template(kName, composer);
    blaming(kName, [&] { chat::check_argument_name(argument.key()); });
    arguments[argument.key()] = *argument;
  }
}

// What one field asks of the model's reasoning.
struct Effort {
  const char* name;
  bool reasons;
  const Json* level = nullptr;  // Null from a mere switch.
  bool takes_none = false;      // It is content with a model that never reasons.
};

std::optional<Effort> read_level(const char* name, const Json& given) {
  if (given.is_null()) return {};
  for (const char* level : {"none", "minimal", "low", "medium", "high", "xhigh", "max"}) {
    if (given == level) return Effort{name, given != "none", &given, given == "none"};
  }
  refuse(name, "must be none, minimal, low, medium, high, xhigh or max");
}

std::optional<Effort> read_switch(const char* name, const Json& given) {
  if (given.is_string()) return read_level(name, given);
  if (given.is_null()) return {};
  if (!given.is_boolean()) refuse(name, "must be true or false");
  return Effort{name, given == true, nullptr, given == false};
}

std::optional<Effort> find_effort(const Json& body, Endpoint endpoint) {
  const Json& reasoning = read_object(body, "reasoning");
  if (!member(reasoning, "max_tokens").is_null() || member(reasoning, "exclude") == true ||
      member(reasoning, "mode") == "pro")
    refuse("reasoning", "cannot be given max_tokens, exclude or the mode pro; effort is supported");
  const Json& level = member(reasoning, "effort");
  std::optional<Effort> found = read_level("reasoning.effort", level);
  // Clients of this route ask for little reasoning by default, and its response says what it had.
  if (endpoint == Endpoint::responses && (level == "minimal" || level == "low"))
    found->takes_none = true;
  for (const std::optional<Effort>& effort :
       {read_level("reasoning_effort", member(body, "reasoning_effort")),
        read_switch("reasoning.enabled", member(reasoning, "enabled")),
        read_switch("enable_thinking", member(body, "enable_thinking")),
        read_switch("think", member(body, "think"))}) {
    if (!effort) continue;
    if (found && (effort->reasons != found->reasons ||
                  (effort->level && found->level && *effort->level != *found->level)))
      refuse(effort->name, fmt::format("contradicts {}", found->name));
    if (!found || found->level == nullptr) found = effort;
  }
  return found;
}

// A template may take the level itself, or only a switch.
void apply_effort(const Effort& effort, const chat::Composer& composer, TemplateFields& fields) {
  const chat::Template* source = composer.find_template();
  const bool takes_level =
      source != nullptr && effort.level != nullptr && source->reads("reasoning_effort");
  const bool takes_switch = source != nullptr && source->reads("enable_thinking");
  if (takes_level) fields.arguments["reasoning_effort"] = *effort.level;
  if (takes_switch) fields.arguments["enable_thinking"] = effort.reasons;
  if (takes_level || takes_switch) {
    if (effort.level != nullptr) fields.effort = effort.level->get<std::string>();
    return;
  }
  const bool always_reasons = source != nullptr && source->spells_reasoning();
  const bool is_met =
      always_reasons ? effort.reasons && effort.level == nullptr : effort.takes_none;
  if (!is_met)
    refuse(effort.name, "is not supported, since this model's chat template has no such setting");
  if (!always_reasons) fields.effort = "none";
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

TemplateFields read_template_fields(const Json& body, Endpoint endpoint, const Options& options) {
  const chat::Composer& composer = *options.composer;
  TemplateFields fields = {options.chat_template.arguments, read_ending(body, composer),
                           shows_special_tokens(body, options)};
  if (const std::optional<Effort> effort = find_effort(body, endpoint))
    apply_effort(*effort, composer, fields);
  read_arguments(body, composer, fields.arguments);
  return fields;
}

bool shows_special_tokens(const Json& body, const Options& options) {
  bool skips = !options.chat_template.shows_special_tokens;
  read_flag(body, "skip_special_tokens", skips);
  if (!skips && member(body, "spaces_between_special_tokens") == true)
    refuse("spaces_between_special_tokens", "is not supported");
  return !skips;
}

}  // namespace thimble::host::serve
