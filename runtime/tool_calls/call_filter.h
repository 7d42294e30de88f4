#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/token_mask.h"
#include "runtime/sampling/token_filter.h"
#include "runtime/tool_calls/reply_state.h"
#include "runtime/tool_calls/syntax_tokens.h"

namespace thimble::tool_calls {

// Holds a reply's calls to their tools, and parts them from its text.
class CallFilter final : public sampling::TokenFilter {
 public:
  // What it is charged on every target.
  static constexpr uint32_t kChargedBytes = 22 * 1024;

  using Walk = json_schema::TokenWalk<ReplyState, Rules>;

  CallFilter(const Toolset& toolset, const schema::Model& model,
             const json_schema::Vocabulary& vocabulary, Walk::Scratch* scratch);

 private:
  Status check_stop_string(std::string_view stop) const override;
  void restart() override;
  bool allows_penalties() const override;
  uint32_t mask(std::span<float> logits) override;
  bool take(uint32_t token) override;
  sampling::Reading read(uint32_t token, std::string_view text, bool last,
                         thimble_event& event) override;
  void close(thimble_event& event) override;
  sampling::Forecast forecast(std::span<const uint32_t> tokens,
                              tokenizer::Tokenizer& tokenizer) override;

  Walk walk() { return {rules_, vocabulary_, scratch_}; }
  bool mask_if_refused(uint32_t token, std::span<float> logits);
  uint32_t mask_refused_with(std::string_view text, std::span<float> logits);  // Returns how many.
  uint32_t mask_free_text(std::span<float> logits);
  uint32_t mask_call(std::span<float> logits);
  bool spells_syntax(uint32_t token, const ReplyState& state) const;
  const ReplyState* after_drafts(std::span<const uint32_t> tokens);
  void report_calls(thimble_event& event) const;

  Toolset toolset_;
  json_schema::Vocabulary vocabulary_;
  SyntaxTokens tokens_;
  std::span<const uint32_t> stop_tokens_;
  Walk::Scratch* scratch_;
  SparePaths spares_;
  Rules rules_{toolset_, spares_};
  ReplyState state_;
  ReplyOutput output_;
};

}  // namespace thimble::tool_calls
