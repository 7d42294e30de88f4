#include "tools/serve/replies/logprobs.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/chat/jinja/string_functions.h"

namespace thimble::host::serve {
namespace {

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const jinja::Character character = jinja::first_character(text);
    if (character.code < 0) return false;
    text.remove_prefix(character.bytes);
  }
  return true;
}

// A part of a character has no spelling in JSON, yet each token needs one of its own.
std::string spelling_of(const thimble_logprob& scored, const Model& model) {
  const std::string_view text = model.token_text(scored.token);
  if (is_utf8(text)) return std::string(text);
  std::string spelling = "bytes:";
  for (const char byte : text) spelling += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelling;
}

// JSON has no infinity, so OpenAI writes this.
float value_of(const thimble_logprob& scored) {
  constexpr float kImpossible = -9999;
  return scored.logprob > kImpossible ? scored.logprob : kImpossible;
}

Json entry_of(const thimble_logprob& scored, const Model& model) {
  const std::string_view text = model.token_text(scored.token);
  return {{"token", spelling_of(scored, model)},
          {"logprob", value_of(scored)},
          {"bytes", std::vector<uint8_t>(text.begin(), text.end())}};
}

}  // namespace

uint64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void append_logprob_entries(std::span<const ScoredToken> tokens, const Model& model,
                            Json& entries) {
  for (const ScoredToken& token : tokens) {
    Json& top = entries.emplace_back(entry_of(token.chosen, model))["top_logprobs"] = Json::array();
    for (const thimble_logprob& other : token.top) top.push_back(entry_of(other, model));
  }
}

Json logprob_columns(std::span<const ScoredToken> tokens, const Model& model, uint64_t& offset) {
  Json columns;
  for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    columns[name] = Json::array();
  for (const ScoredToken& token : tokens) {
    const std::string spelling = spelling_of(token.chosen, model);
    Json top = Json::object();
    for (const thimble_logprob& other : token.top)
      top.emplace(spelling_of(other, model), value_of(other));
    top[spelling] = value_of(token.chosen);  // It is there even if it is none of the likeliest.
    columns["tokens"].push_back(spelling);
    columns["token_logprobs"].push_back(value_of(token.chosen));
    columns["top_logprobs"].push_back(std::move(top));
    columns["text_offset"].push_back(offset);
    offset += count_characters(model.token_text(token.chosen.token));
  }
  return columns;
}

}  // namespace thimble::host::serve
