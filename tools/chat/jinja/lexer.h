#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thimble::jinja {

struct Token {
  enum class Kind : uint8_t { text, print, statement, close, name, number, string, symbol, end };

  Kind kind;
  std::string text;
  uint32_t line;
};

// White space is trimmed as transformers has it, with trim_blocks and lstrip_blocks. Throws Error.
std::vector<Token> tokenize(std::string_view source);

}  // namespace thimble::jinja
