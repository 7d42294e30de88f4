#include "tools/serve/requests/refused_fields.h"

#include <algorithm>
#include <span>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

struct Refusal {
  const char* name;
  const char* idle_values = "";  // Those that ask for nothing, in JSON with commas between them.
  const char* reason = "is not supported";
};

constexpr const char* kNoState =
    "is not supported, since no response is stored; send the whole conversation";
constexpr const char* kNoSampler =
    "is not supported; the samplers are temperature, top_k, top_p, min_p and the penalties";
constexpr const char* kNoGrammar = "is not supported; give a JSON Schema in response_format";
constexpr const char* kNoTokenRule = "is not supported; logit_bias and stop are";
constexpr const char* kNoBudget = "is not supported; reasoning_effort is";
constexpr const char* kNoCacheRule = "is not supported; the server's flags size its cache";
constexpr const char* kOnlyChat = "is not for /v1/completions, which has no chat";

constexpr Refusal kRefusedEverywhere[] = {
    // OpenAI's.
    {"audio"},
    {"background", "false", kNoState},
    {"best_of", "1"},
    {"context_management", "[]"},
    {"conversation", "", kNoState},
    {"function_call", R"("none", "auto")", "is not supported; tool_choice is"},
    {"modalities", R"(["text"], [])", "may only be text"},
    {"moderation"},
    {"previous_response_id", R"("")", kNoState},
    {"suffix", R"("")"},
    {"verbosity", R"("medium")"},
    {"web_search_options"},
    // llama.cpp's.
    {"adaptive_target", "-1", kNoSampler},
    {"dry_multiplier", "0", kNoSampler},
    {"dynatemp_range", "0", kNoSampler},
    {"grammar", R"("")", kNoGrammar},
    {"lora", "[]", "is not supported; apply an adapter when the model is converted"},
    {"min_keep", "0, 1", kNoSampler},
    {"mirostat", "0", kNoSampler},
    {"n_discard", "0", kNoCacheRule},
    {"n_indent", "0"},
    {"n_keep", "0", kNoCacheRule},
    {"n_probs", "0", "is not supported; logprobs is"},
    {"post_sampling_probs", "false"},
    {"preserved_tokens", "[]", "is not supported; skip_special_tokens is"},
    {"reasoning_budget_tokens", "-1", kNoBudget},
    {"reasoning_format", R"("auto", "deepseek")"},
    {"response_fields", "[]"},
    {"return_tokens", "false"},
    {"samplers", "", kNoSampler},
    {"t_max_predict_ms", "0, -1"},
    {"tfs_z", "1", kNoSampler},
    {"thinking", "", kNoBudget},
    {"thinking_budget_tokens", "-1", kNoBudget},
    {"top_n_sigma", "0, -1", kNoSampler},
    {"typical_p", "1", kNoSampler},
    {"xtc_probability", "0", kNoSampler},
    // vLLM's.
    {"allowed_token_ids", "[]", kNoTokenRule},
    {"bad_words", "[]", kNoTokenRule},
    {"chat_template", "", "is not supported; the model's own is used"},
    {"documents", "[]", "is not supported here; give them in chat_template_kwargs"},
    {"guided_choice", "[]", kNoGrammar},
    {"guided_grammar", R"("")", kNoGrammar},
    {"guided_regex", R"("")", kNoGrammar},
    {"guided_whitespace_pattern"},
    {"include_reasoning", "true"},
    {"include_stop_str_in_output", "false"},
    {"length_penalty", "1", kNoSampler},
    {"logits_processors", "[]", kNoTokenRule},
    {"logprob_token_ids", "[]"},
    {"min_tokens", "0"},
    {"mm_processor_kwargs", "{}"},
    {"prompt_embeds"},
    {"prompt_logprobs"},
    {"repetition_detection"},
    {"return_prompt_text", "false"},
    {"return_token_ids", "false"},
    {"return_tokens_as_token_ids", "false"},
    {"stop_token_ids", "[]", kNoTokenRule},
    {"structural_tag", "", kNoGrammar},
    {"thinking_token_budget", "-1", kNoBudget},
    {"truncate_prompt_tokens", "", kNoCacheRule},
    {"use_beam_search", "false", kNoSampler},
    // Ollama's.
    {"context", "[]", kNoState},
    {"images", "[]", "are not supported here; give each as a part of a message"},
    {"num_ctx", "", kNoCacheRule},
    {"num_keep", "0", kNoCacheRule},
    {"options", "{}", "are not supported; give each as a field of the request"},
    {"system", R"("")", "is not supported here; give it as a message"},
    {"template", R"("")", "is not supported; the model's own is used"},
    // OpenRouter's.
    {"plugins", "[]"},
    {"top_a", "0", kNoSampler},
};

constexpr Refusal kRefusedInChats[] = {
    {"add_special_tokens", "false", "is not supported; the chat template writes them"},
    {"echo", "false", "is only for /v1/completions"},
    {"parse_special", "false", "is only for /v1/completions; a message is always plain text"},
};

constexpr Refusal kRefusedInCompletions[] = {
    {"add_generation_prompt", "false", kOnlyChat},
    {"chat_template_kwargs", "{}", kOnlyChat},
    {"continue_final_message", "false", kOnlyChat},
    {"enable_thinking", "false", kOnlyChat},
    {"reasoning", "{}", kOnlyChat},
    {"reasoning_effort", "", kOnlyChat},
    {"think", "false", kOnlyChat},
    {"tool_choice", R"("none", "auto")", kOnlyChat},
    {"tools", "[]", kOnlyChat},
    {"top_logprobs", "0", "is not for /v1/completions, where logprobs is their number"},
};

constexpr Refusal kRefusedInResponses[] = {
    {"messages", "[]", "is not for /v1/responses; input is"},
    {"n", "1", "must be 1 in /v1/responses"},
    {"n_cmpl", "1", "must be 1 in /v1/responses"},
    {"prompt", "", "is not supported, since no prompt is stored; give instructions"},
};

constexpr Refusal kRefusedInMessages[] = {
    {"audio"},
    {"function_call", "", "is not supported in a message; tool_calls is"},
    {"images", "[]", "are not supported in a message; give each as a part of its content"},
    {"prefix", "false", "is not supported in a message; continue_final_message is"},
};

bool asks_for_something(const Json& given, const char* idle_values) {
  if (given.is_null()) return false;
  const Json idle = Json::parse(fmt::format("[{}]", idle_values));
  return std::find(idle.begin(), idle.end(), given) == idle.end();
}

void refuse_any(const Json& object, std::span<const Refusal> refusals) {
  for (const Refusal& refusal : refusals) {
    if (asks_for_something(member(object, refusal.name), refusal.idle_values))
      refuse(refusal.name, refusal.reason);
  }
}

}  // namespace

void refuse_unsupported(const Json& body, Endpoint endpoint) {
  if (!member(body, "functions").empty() && member(body, "function_call") != "none")
    refuse("functions", "are not supported; tools are");
  refuse_any(body, kRefusedEverywhere);
  if (endpoint == Endpoint::text) return refuse_any(body, kRefusedInCompletions);
  refuse_any(body, kRefusedInChats);
  if (endpoint != Endpoint::responses) return;
  refuse_any(body, kRefusedInResponses);
  if (asks_for_something(member(member(body, "text"), "verbosity"), R"("medium")"))
    refuse("text.verbosity", "is not supported");
}

void refuse_unsupported_keys(const Json& message) { refuse_any(message, kRefusedInMessages); }

}  // namespace thimble::host::serve
