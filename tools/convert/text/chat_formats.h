#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "format/text_generated.h"
#include "tools/convert/text/import_tokenizer.h"

namespace thimble::convert {

// The tokens that a template may print.
struct TemplateTokens {
  std::string bos;  // What bos_token and eos_token stand for.
  std::string eos;
  TokenIds control_ids;
};

// Null unless the Jinja template does exactly what one of the known formats does.
std::unique_ptr<schema::ChatFormatT> recognize_chat_format(std::string_view source,
                                                           const TemplateTokens& tokens);

}  // namespace thimble::convert
