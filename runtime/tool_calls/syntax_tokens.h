// The tokens of a vocabulary that matter to a syntax.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/token_mask.h"
#include "runtime/tool_calls/syntax.h"

namespace thimble::tool_calls {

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

  // At least the tokens that hold the whole marker, unless there are too many to list.
  bool lists_carriers() const { return carrier_count_ <= kMostTokens; }
  std::span<const uint32_t> carriers() const { return {carriers_.data(), carrier_count_}; }

 private:
  void find_controls(const Syntax& syntax, const json_schema::Vocabulary& vocabulary);
  void find_carriers(std::string_view marker, const schema::Tokenizer& tokenizer);

  std::array<Control, kMostTokens> controls_;
  std::array<uint32_t, kMostTokens> carriers_{};
  uint32_t control_count_ = 0;
  uint32_t carrier_count_ = 0;
};

}  // namespace thimble::tool_calls
