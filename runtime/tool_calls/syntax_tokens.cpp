#include "runtime/tool_calls/syntax_tokens.h"

#include <algorithm>

namespace thimble::tool_calls {

SyntaxTokens::SyntaxTokens(const Syntax& syntax, const json_schema::Vocabulary& vocabulary) {
  find_controls(syntax, vocabulary);
  find_carriers(syntax.marker, vocabulary.tokenizer());
}

const SyntaxTokens::Control* SyntaxTokens::find_control(uint32_t token) const {
  const std::span all = controls();
  const auto found = std::ranges::find(all, token, &Control::token);
  return found != all.end() ? &*found : nullptr;
}

void SyntaxTokens::find_controls(const Syntax& syntax, const json_schema::Vocabulary& vocabulary) {
  const bool tags = syntax.dialect == THIMBLE_DIALECT_TAGS;
  for (const uint32_t token : values_of(vocabulary.tokenizer().control_tokens())) {
    const std::string_view spelling = vocabulary.text(token);
    const auto has_it = [&](std::string_view text) { return contains(text, spelling); };
    if (spelling.empty() || control_count_ == kMostTokens) continue;
    const bool in_arguments = spelling == syntax.quote ||
                              (tags && (has_it(kParameterOpening) || has_it(kParameterClosing) ||
                                        has_it(kFunctionClosing)));
    const bool in_syntax = in_arguments || std::ranges::any_of(kSyntaxStrings, [&](auto string) {
                             return has_it(syntax.*string);
                           });
    if (in_syntax && !vocabulary.is_stop(token))
      controls_[control_count_++] = {token, has_it(syntax.marker), in_arguments};
  }
}

// One search of all the tokens' bytes is far quicker than one of each token's.
void SyntaxTokens::find_carriers(std::string_view marker, const schema::Tokenizer& tokenizer) {
  const std::span starts = values_of(tokenizer.token_starts());
  const std::string_view bytes(reinterpret_cast<const char*>(tokenizer.token_bytes()->data()),
                               starts.back());
  for (size_t at = bytes.find(marker); at != std::string_view::npos && lists_carriers();
       at = bytes.find(marker, at + 1)) {
    const auto next = std::ranges::upper_bound(starts, at);
    if (at + marker.size() > *next) continue;
    if (carrier_count_ < kMostTokens)
      carriers_[carrier_count_] = static_cast<uint32_t>(next - starts.begin() - 1);
    ++carrier_count_;
  }
}

}  // namespace thimble::tool_calls
