#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "format/text_generated.h"
#include "tools/convert/text/chat_style.h"
#include "tools/convert/text/import_tokenizer.h"

namespace thimble::convert {

// As in the reference, the longest control token that is spelled at a position is taken.
std::vector<uint32_t> to_template_tokens(std::string_view text, const TokenIds& control_ids);

// Turns a style's texts into template tokens.
std::unique_ptr<schema::ChatFormatT> make_chat_format(const ChatStyle& style,
                                                      const TokenIds& control_ids);

}  // namespace thimble::convert
