// Log probabilities in OpenAI's two shapes.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tools/host/json.h"
#include "tools/host/model/model.h"
#include "tools/serve/scheduling/job.h"

namespace thimble::host::serve {

// Of a chat: appends {token, logprob, bytes, top_logprobs} for each token.
void append_logprob_entries(std::span<const ScoredToken> tokens, const Model& model, Json& entries);

// Of /v1/completions: {tokens, token_logprobs, top_logprobs, text_offset}, each a list. The offset
// counts characters, and is moved past the tokens.
Json logprob_columns(std::span<const ScoredToken> tokens, const Model& model, uint64_t& offset);

uint64_t count_characters(std::string_view text);

}  // namespace thimble::host::serve
