#include "runtime/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "format/llama_only.h"
#include "format/prefix.h"
#include "runtime/tokenizer/utf8.h"

namespace thimble::tokenizer {
namespace {

using schema::TokenOption;

std::span<const uint32_t> options_of(const schema::Tokenizer& tables) {
  return kLlamaOnly ? std::span<const uint32_t>() : values_of(tables.token_options());
}

// The last token that sorts no later than the text is either the answer, or shares with the text
// all that the answer does.
AddedToken listed_token_at(const schema::Tokenizer& tables, std::string_view text) {
  const std::span<const uint32_t> added = values_of(tables.added_tokens());
  for (auto end = added.end(); !text.empty();) {
    end = std::partition_point(added.begin(), end,
                               [&](uint32_t token) { return token_text(tables, token) <= text; });
    if (end == added.begin()) break;
    const std::string_view piece = token_text(tables, *(end - 1));
    const auto shared =
        static_cast<uint32_t>(std::ranges::mismatch(piece, text).in1 - piece.begin());
    if (shared == piece.size()) return {*(end - 1), shared};
    text = {text.data(), shared};
  }
  return {};
}

// Zero unless the text starts with the piece, each of whose spaces it spells as a mark.
uint32_t marked_bytes(std::string_view text, std::string_view piece, bool takes_spaces) {
  std::string_view rest = text;
  for (const char byte : piece) {
    if (byte == ' ' && starts_with(rest, utf8::kSpaceMark)) {
      rest.remove_prefix(utf8::kSpaceMark.size());
    } else if (!rest.empty() && rest[0] == byte && (byte != ' ' || takes_spaces)) {
      rest.remove_prefix(1);
    } else {
      return 0;
    }
  }
  return static_cast<uint32_t>(text.size() - rest.size());
}

// The text is not empty.
std::string_view last_character(std::string_view text) {
  size_t bytes = 1;
  while (bytes < std::min<size_t>(text.size(), utf8::kMaxCharacterBytes) &&
         (static_cast<uint8_t>(text[text.size() - bytes]) & 0xC0U) == 0x80)
    ++bytes;
  return {text.data() + text.size() - bytes, bytes};
}

}  // namespace

bool has_added_tokens(const schema::Tokenizer& tables) {
  return tables.added_tokens()->size() != 0 || !options_of(tables).empty();
}

AddedToken added_token_at(const schema::Tokenizer& tables, std::string_view text) {
  AddedToken longest = listed_token_at(tables, text);
  if (text[0] != ' ' && text[0] != utf8::kSpaceMark[0]) return longest;
  for (const uint32_t bits : options_of(tables)) {
    const TokenOptions entry = TokenOptions::unpack(bits);
    const bool takes_spaces = entry.has(TokenOption::takes_spaces);
    if (!entry.has(TokenOption::marks_spaces) || (text[0] == ' ' && !takes_spaces)) continue;
    const uint32_t bytes = marked_bytes(text, token_text(tables, entry.token), takes_spaces);
    if (bytes > longest.bytes) longest = {entry.token, bytes};
  }
  return longest;
}

bool has_option(const schema::Tokenizer& tables, uint32_t token, TokenOption option) {
  const std::span<const uint32_t> entries = options_of(tables);
  const auto found = std::partition_point(entries.begin(), entries.end(), [&](uint32_t bits) {
    return TokenOptions::unpack(bits).token < token;
  });
  return found != entries.end() && TokenOptions::unpack(*found).token == token &&
         TokenOptions::unpack(*found).has(option);
}

std::string_view without_last_spaces(std::string_view text, bool ends) {
  if (!ends && !text.empty() && utf8::decode(last_character(text)).form == utf8::Form::cut)
    text.remove_suffix(last_character(text).size());
  for (size_t stripped = 0; !text.empty();) {
    const std::string_view last = last_character(text);
    const utf8::Character character = utf8::decode(last);
    stripped += last.size();
    if (!utf8::is_white_space(character) || character.bytes != last.size() ||
        stripped > kMostStrippedBytes)
      break;
    text.remove_suffix(last.size());
  }
  return text;
}

}  // namespace thimble::tokenizer
