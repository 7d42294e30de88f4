#include "tools/serve/requests/request.h"

#include <utility>

#include "tools/serve/requests/body.h"
#include "tools/serve/requests/chat_prompt.h"
#include "tools/serve/requests/echoed_fields.h"
#include "tools/serve/requests/fields.h"
#include "tools/serve/requests/raw_prompts.h"
#include "tools/serve/requests/refused_fields.h"
#include "tools/serve/requests/responses_input.h"
#include "tools/serve/requests/sampling_fields.h"
#include "tools/serve/requests/schema_fields.h"

namespace thimble::host::serve {
namespace {

// The second name is vLLM's.
std::string read_cache_key(const Json& body) {
  std::string key;
  for (const char* name : {"prompt_cache_key", "cache_salt"}) {
    const Json& given = member(body, name);
    if (given.is_null()) continue;
    if (!given.is_string() || string_bytes(given) > kMostCacheKeyBytes)
      refuse(name, fmt::format("must be a string of at most {} bytes", kMostCacheKeyBytes));
    if (!key.empty()) key += '\xFF';  // No UTF-8 has it.
    key += given.get_ref<const std::string&>();
  }
  return key;
}

// These two return what the request keeps. `held_bytes` is what it holds already.

uint64_t read_responses_input(Json& body, const char* schema_name, const Options& options,
                              const Model& model, Request& request, uint64_t held_bytes) {
  held_bytes += translation_bytes(body);
  request.reservation.hold(held_bytes);
  const Json messages = take_messages(body);
  const ChatPrompt prompt =
      read_chat_prompt({body, messages, "input", schema_name}, options, model, request, held_bytes);
  // They could not be told from those of the text.
  if (request.reply.top_logprobs && request.reply.may_call)
    refuse("top_logprobs", "and other logprobs cannot go with tools in /v1/responses");
  const Json& truncation = member(body, "truncation");
  request.forbids_eviction = truncation == "disabled";
  if (!truncation.is_null() && truncation != "auto" && !request.forbids_eviction)
    refuse("truncation", "must be auto or disabled");
  request.summarizes_reasoning = !member(member(body, "reasoning"), "summary").is_null();
  request.echoed_fields = echo_fields(body, prompt.effort, request, held_bytes + prompt.kept_bytes);
  // Each event that repeats them has a copy, and three may be sent at once.
  return prompt.kept_bytes + 8 * request.echoed_fields.size();
}

uint64_t read_request(Body body, const Options& options, const Model& model, Request& request) {
  Json& document = body.document;
  refuse_unsupported(document, request.endpoint);
  read_flag(document, "stream", request.stream);
  read_flag(member(document, "stream_options"), "include_usage", request.stream_usage);
  request.client.cache_key = read_cache_key(document);
  for (const char* name : {"n_cmpl", "n"})
    read_number(document, name, 1U, kMostChoicesPerPrompt, request.choices_per_prompt);

  const char* schema_name = read_schema_fields(document, options.model, request, body.bytes);
  request.reply = options.reply;
  read_sampling_fields(document, model.shape().vocabulary, request);

  const uint64_t kept_bytes =
      request.schema.capacity() + request.reply.logit_bias.capacity() * sizeof(thimble_logit_bias);
  const uint64_t held_bytes = body.bytes + kept_bytes;
  if (request.endpoint == Endpoint::text)
    return kept_bytes +
           read_raw_prompts(document, schema_name, options, model, request, held_bytes);
  if (request.endpoint == Endpoint::responses)
    return kept_bytes +
           read_responses_input(document, schema_name, options, model, request, held_bytes);
  const ChatFields fields = {document, member(document, "messages"), "messages", schema_name};
  return kept_bytes + read_chat_prompt(fields, options, model, request, held_bytes).kept_bytes;
}

}  // namespace

// A prompt's first choice has the request's seed, and each later one the next.
bool Request::next_choice() {
  if (is_last_choice()) return false;
  ++choice;
  if (reply.seed) ++*reply.seed;
  if (!opens_prompt()) return true;
  if (reply.seed) *reply.seed -= choices_per_prompt;
  take_prompt();
  return true;
}

void Request::take_prompt() {
  RawPrompt& prompt = later_prompts.front();
  prompt_bytes = prompt.bytes();
  text = std::move(prompt.text);
  tokens = std::move(prompt.tokens);
  later_prompts.pop_front();
}

void parse_request(std::string body_text, const Options& options, const Model& model,
                   Request& request) {
  const uint64_t kept_bytes =
      read_request(parse_body(std::move(body_text), request.reservation), options, model, request);
  request.reservation.settle(kept_bytes);
}

}  // namespace thimble::host::serve
