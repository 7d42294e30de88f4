#include "tools/cli/follow/log_chat.h"

#include <algorithm>
#include <utility>

#include "tools/host/failure.h"

namespace thimble::host::cli {

LogChat::LogChat(const ModelFile& file, std::optional<std::string> system,
                 const chat::TemplateOptions& options, bool has_schema)
    : composer_(file), system_(std::move(system)), options_(options), has_schema_(has_schema) {
  composer_.require_chat("only a model that can chat answers questions about a log");
  options.check_against(composer_);
}

// What two chats have in common, whatever is said in them.
std::vector<uint32_t> LogChat::opening(Model& model) const {
  std::vector<uint32_t> one = compose(model, "A", options_.arguments, has_schema_).tokens;
  const std::vector<uint32_t> other = compose(model, "z", options_.arguments, has_schema_).tokens;
  one.erase(std::ranges::mismatch(one, other).in1, one.end());
  return one;
}

LogChat::Prompt LogChat::question(Model& model, const std::string& text) const {
  Prompt prompt = compose(model, text, options_.arguments, has_schema_);
  const std::vector<uint32_t> before = opening(model);  // Afresh, since it may hold today's date.
  prompt.tokens.erase(prompt.tokens.begin(), std::ranges::mismatch(prompt.tokens, before).in1);
  return prompt;
}

// Small models judge best with nothing added to the question, not even "Answer yes or no".
std::vector<uint32_t> LogChat::judgment(Model& model, std::string_view lines,
                                        const std::string& question) const {
  // As for a schema, the reply's first token must not be one of reasoning.
  Json arguments = options_.arguments;
  arguments.erase("enable_thinking");
  Prompt prompt =
      compose(model, fmt::format("{}\n\n{}", lines, question), arguments, /*is_held=*/true);
  if (const std::optional<uint32_t> reasoning_end = prompt.style.schema_trigger) {
    prompt.tokens.push_back(*reasoning_end);
    for (const uint32_t token : model.tokenize("\n\n")) prompt.tokens.push_back(token);
  }
  return std::move(prompt.tokens);
}

LogChat::Prompt LogChat::compose(Model& model, std::string text, const Json& arguments,
                                 bool is_held) const {
  std::vector<chat::Message> messages;
  if (system_) messages.push_back({THIMBLE_ROLE_SYSTEM, *system_});
  messages.push_back({THIMBLE_ROLE_USER, std::move(text)});
  const chat::Composition composed =
      composer_.compose({.messages = messages,
                         .arguments = &arguments,
                         .has_schema = is_held,
                         .shows_special_tokens = options_.shows_special_tokens},
                        model);
  Prompt prompt = {.style = composed.reply};
  check(model.session().tokenize_prompt(
      composed.prompt.whole(), [&prompt](std::span<const uint32_t> more) {
        prompt.tokens.insert(prompt.tokens.end(), more.begin(), more.end());
      }));
  return prompt;
}

}  // namespace thimble::host::cli
