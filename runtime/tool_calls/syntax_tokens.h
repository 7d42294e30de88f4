// The tokens of a vocabulary that matter to a syntax.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/token_mask.h"
#include "runtime/tool_calls/syntax.h"

namespace thimble::tool_calls {

// Calls visit(token) for each token that has the text, until it returns false. One search of all
// the tokens' bytes is far quicker than one of each token's.
template <class Visit>
void find_tokens_with(std::string_view text, const schema::Tokenizer& tokenizer,
                      const Visit& visit) {
  const std::span starts = values_of(tokenizer.token_starts());
  const std::string_view bytes(reinterpret_cast<const char*>(tokenizer.token_bytes()->data()),
                               starts.back());
  auto next = starts.begin();
  for (size_t at = bytes.find(text); at != std::string_view::npos; at = bytes.find(text, *next)) {
    next = std::upper_bound(next, starts.end(), at);
    if (at + text.size() <= *next && !visit(static_cast<uint32_t>(next - starts.begin() - 1)))
      return;
  }
}

class SyntaxTokens {
 public:
  static constexpr uint32_t kMostTokens = 16;

  // A control token that stands for its spelling, where the syntax has that.
  struct Control {
    uint32_t token = 0;
    bool in_marker = false;
    bool in_arguments = false;  // It is the dialect's own, and no part of the frame.
  };

  SyntaxTokens(const Syntax& syntax, const json_schema::Vocabulary& vocabulary);

  // Any more than kMostTokens can still be spelt with other tokens.
  std::span<const Control> controls() const { return {controls_.data(), control_count_}; }
  const Control* find_control(uint32_t token) const;

  // The tokens that hold the whole marker, unless there are too many to list.
  bool lists_carriers() const { return carrier_count_ <= kMostTokens; }
  std::span<const uint32_t> carriers() const { return {carriers_.data(), carrier_count_}; }

 private:
  void find_controls(const Syntax& syntax, const json_schema::Vocabulary& vocabulary);

  std::array<Control, kMostTokens> controls_;
  std::array<uint32_t, kMostTokens> carriers_{};
  uint32_t control_count_ = 0;
  uint32_t carrier_count_ = 0;
};

}  // namespace thimble::tool_calls
