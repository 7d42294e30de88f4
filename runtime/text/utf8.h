#pragma once

#include <cstdint>
#include <string_view>

namespace thimble::utf8 {

constexpr uint32_t kMaxCharacterBytes = 4;
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

enum class Form : uint8_t {
  valid,
  invalid,
  cut,  // The text ends inside what may yet be a character.
};

struct Character {
  Form form = Form::invalid;
  // At least one. Unless the form is valid, it covers the longest start of a character there is,
  // which is what Unicode advises to replace with one U+FFFD.
  uint32_t bytes = 1;
  uint32_t code_point = 0;
};

// The first character of a text that is not empty.
Character decode(std::string_view text);

bool is_valid(std::string_view text);

}  // namespace thimble::utf8
