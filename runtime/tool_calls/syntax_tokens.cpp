#include "runtime/tool_calls/syntax_tokens.h"

#include <algorithm>

namespace thimble::tool_calls {

SyntaxTokens::SyntaxTokens(const Syntax& syntax, const json_schema::Vocabulary& vocabulary) {
  find_controls(syntax, vocabulary);
  find_tokens_with(syntax.marker, vocabulary.tokenizer(), [this](uint32_t token) {
    if (carrier_count_ < kMostTokens) carriers_[carrier_count_] = token;
    return ++carrier_count_ <= kMostTokens;
  });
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

}  // namespace thimble::tool_calls
