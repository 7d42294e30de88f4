#include "tools/serve/requests/raw_prompts.h"

#include <span>

#include "tools/serve/requests/fields.h"
#include "tools/serve/requests/prompt_limit.h"
#include "tools/serve/requests/schema_fields.h"
#include "tools/serve/requests/template_fields.h"

namespace thimble::host::serve {
namespace {

constexpr const char* kPromptName = "prompt";

std::span<const Json> list_prompts(const Json& given) {
  if (!given.is_array() || given.empty() || given[0].is_number()) return {&given, 1};
  return given.get_ref<const Json::array_t&>();
}

RawPrompt read_prompt(const Json& given, uint32_t vocabulary) {
  RawPrompt prompt;
  if (given.is_string()) prompt.text = given.get<std::string>();
  for (size_t i = 0; given.is_array() && i < given.size(); ++i) {
    if (!given[i].is_number_unsigned() || given[i].get<uint64_t>() >= vocabulary)
      refuse(kPromptName, fmt::format("must be texts, or token ids below {}", vocabulary));
    prompt.tokens.push_back(given[i].get<uint32_t>());
  }
  if (prompt.bytes() == 0)
    refuse(kPromptName, "must be a text or token ids, or a list of them, and none empty");
  return prompt;
}

// A text gets the model's BOS, unless it is to spell its own control tokens.
void read_special_fields(const Json& body, Request& request) {
  read_flag(body, "parse_special", request.parses_special);
  bool adds = !request.parses_special;
  read_flag(body, "add_special_tokens", adds);
  if (adds == request.parses_special && !request.text.empty())
    refuse("add_special_tokens", "can be false only with parse_special, and true only without it");
}

}  // namespace

uint64_t read_raw_prompts(const Json& body, const char* schema_name, const Options& options,
                          const Model& model, Request& request, uint64_t held_bytes) {
  const std::span<const Json> prompts = list_prompts(member(body, kPromptName));
  if (prompts.size() * request.choices_per_prompt > kMostChoices)
    refuse(kPromptName, fmt::format("and n may ask for at most {} choices in all", kMostChoices));
  uint64_t all_bytes = 0;
  for (const Json& prompt : prompts)
    all_bytes += prompt.is_array() ? kBytesPerToken * prompt.size() : string_bytes(prompt);
  check_prompt_length(kPromptName, all_bytes, options);
  const uint64_t kept_bytes = kCopiesOfPrompt * all_bytes + prompts.size() * 2 * sizeof(RawPrompt);
  request.reservation.hold(held_bytes + kept_bytes);

  for (const Json& prompt : prompts)
    request.later_prompts.push_back(read_prompt(prompt, model.shape().vocabulary));
  request.take_prompt();
  read_special_fields(body, request);
  read_flag(body, "echo", request.echoes_prompt);
  if (request.echoes_prompt && request.reply.top_logprobs)
    refuse("echo", "cannot go with logprobs, since a prompt's tokens are not scored");
  request.composed.reply = options.composer->raw_reply(shows_special_tokens(body, options));
  return kept_bytes +
         compile_constraint({}, schema_name, options, request, held_bytes + kept_bytes);
}

}  // namespace thimble::host::serve
