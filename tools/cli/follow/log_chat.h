#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/chat/composer.h"
#include "tools/chat/options.h"

namespace thimble::host::cli {

// A log as a model sees it: one message of the user's, which each question ends in its own way.
// The model's own chat template writes what comes before and after. Each call takes any Model of
// that file, to tokenize with.
class LogChat {
 public:
  struct Prompt {
    std::vector<uint32_t> tokens;
    chat::ReplyStyle style;
  };

  // It borrows the template's options.
  LogChat(const ModelFile& file, std::optional<std::string> system,
          const chat::TemplateOptions& options, bool has_schema);

  std::vector<uint32_t> opening(Model& model) const;  // All that comes before the first line.
  Prompt question(Model& model, const std::string& text) const;  // All that follows the last.

  // A whole chat of its own, whose reply is to start with Yes or No.
  std::vector<uint32_t> judgment(Model& model, std::string_view lines,
                                 const std::string& question) const;

 private:
  Prompt compose(Model& model, std::string text, const Json& arguments, bool is_held) const;

  chat::Composer composer_;
  std::optional<std::string> system_;
  const chat::TemplateOptions& options_;
  bool has_schema_;
};

}  // namespace thimble::host::cli
