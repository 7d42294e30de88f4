#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace thimble::utf8 {

constexpr uint32_t kMaxCharacterBytes = 4;
constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr std::string_view kSpaceMark = "\xE2\x96\x81";  // SentencePiece writes a space as this.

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

// Writes a code point, and returns how many bytes that took.
uint32_t encode(uint32_t code_point, char* out);

bool is_valid(std::string_view text);

// By Unicode's White_Space property.
bool is_white_space(const Character& character);

// Makes valid text of any bytes, one at a time. It hands each character to emit(std::string_view).
struct Sanitizer {
  template <class Emit>
  void add(char byte, const Emit& emit) {
    open[open_bytes++] = byte;
    while (open_bytes != 0) {
      const std::string_view text(open.data(), open_bytes);
      const Character character = decode(text);
      if (character.form == Form::cut) return;
      emit(character.form == Form::valid ? text : kReplacement);
      // If this byte broke a character off, it is left over and may start another.
      open_bytes -= character.bytes;
      open = {byte};
    }
  }

  template <class Emit>
  void finish(const Emit& emit) {
    if (open_bytes != 0) emit(kReplacement);
    open_bytes = 0;
  }

  std::array<char, kMaxCharacterBytes> open{};  // A character that is not yet whole.
  uint32_t open_bytes = 0;
};

}  // namespace thimble::utf8
