// Finding added tokens in a text, and what they do to the white space beside them.
#pragma once

#include <cstdint>
#include <string_view>

#include "format/text_tables.h"

namespace thimble::tokenizer {

struct AddedToken {
  uint32_t token = kNoToken;
  uint32_t bytes = 0;  // Of the text that spells it.
};

// Whether any can be found at all.
bool has_added_tokens(const schema::Tokenizer& tables);

// The longest that the text starts with, if any. The text is not empty.
AddedToken added_token_at(const schema::Tokenizer& tables, std::string_view text);

// False for kNoToken.
bool has_option(const schema::Tokenizer& tables, uint32_t token, schema::TokenOption option);

// A token swallows no more of the white space before it than this.
constexpr uint32_t kMostStrippedBytes = 256;

// Without as much of the white space at its end. Unless the text `ends` there, it also loses a
// character that is not yet whole.
std::string_view without_last_spaces(std::string_view text, bool ends);

}  // namespace thimble::tokenizer
