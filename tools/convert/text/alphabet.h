#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace thimble::convert {

// How a vocabulary spells the bytes of its tokens.
class Alphabet {
 public:
  enum class Kind : uint8_t {
    // Each byte is a visible character: itself if it is one in Latin-1, and otherwise the next code
    // point from U+0100 on.
    byte_level,
    // Characters are themselves, but for the space. A lone byte is written <0xE2>.
    sentencepiece,
  };

  explicit Alphabet(Kind kind);

  // The spelling of the token that a byte starts as, and of the one that stands in if there is
  // none.
  const std::string& letter(uint32_t byte) const { return letters_[byte]; }
  static std::string fallback(uint32_t byte);

  std::string decode(const std::string& spelling) const;

 private:
  Kind kind_;
  std::array<std::string, 256> letters_;
  std::map<std::string, char> bytes_;
};

// If the text is one character, and that is not ASCII.
std::optional<uint32_t> lone_wide_character(const std::string& text);

}  // namespace thimble::convert
