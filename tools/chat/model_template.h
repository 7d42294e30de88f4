// A template, with what it means for the model that it belongs to.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>

#include "tools/chat/template.h"
#include "tools/chat/tool_format.h"
#include "tools/host/model/model.h"

namespace thimble::host::chat {

// Several threads may use one at once.
class ModelTemplate {
 public:
  // The tags of reasoning, where each is or starts with one token.
  struct ReasoningTokens {
    std::optional<uint32_t> opening;
    std::optional<uint32_t> closing;
  };

  ModelTemplate(std::string_view source_text, const Json& special_tokens)
      : source(source_text, special_tokens), tool_format(find_tool_format(source, source_text)) {}

  // The first call looks through the vocabulary, which only a loaded model gives.
  const ReasoningTokens& reasoning_tokens(const Model& model) const {
    std::call_once(searched_, [&] {
      const auto [opening, closing] = source.reasoning_tags();
      for (uint32_t token = 0; token < model.shape().vocabulary; ++token) {
        const std::string_view text = model.token_text(token);
        if (text.ends_with('>') || text.ends_with(']')) {
          if (opening.starts_with(text)) reasoning_tokens_.opening = token;
          if (text == closing) reasoning_tokens_.closing = token;
        }
      }
    });
    return reasoning_tokens_;
  }

  const Template source;
  const ToolFormat tool_format;

 private:
  mutable std::once_flag searched_;
  mutable ReasoningTokens reasoning_tokens_;
};

}  // namespace thimble::host::chat
