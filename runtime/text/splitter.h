#pragma once

#include <cstdint>
#include <string_view>

#include "format/text_generated.h"
#include "runtime/text/utf8.h"

namespace thimble {

// Finds where words start, a character at a time, so a word may be of any length. It cuts where
// this pattern's matches begin:
//
//   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
class Splitter {
 public:
  // A decision looks at no more than this.
  static constexpr uint32_t kLookaheadBytes = 2 * utf8::kMaxCharacterBytes;

  struct Step {
    uint32_t bytes;
    bool starts_word;
  };

  Splitter() = default;
  explicit Splitter(const schema::Tokenizer& tables);

  // Steps over the first character. `text` has kLookaheadBytes, or is all that is left.
  Step step(std::string_view text);

  // What follows is a new text.
  void restart();

 private:
  // What the open word takes next.
  enum class Word : uint8_t { nothing, any_but_space, same_class };

  struct Character {
    uint32_t bytes;
    schema::CharacterClass kind;
  };

  Character classify(std::string_view text) const;
  bool stands_alone(schema::CharacterClass kind) const;
  bool space_starts_word(std::string_view text, uint32_t bytes);

  const flatbuffers::Vector<uint32_t>* ranges_ = nullptr;
  bool single_digits_ = false;
  Word word_ = Word::nothing;
  schema::CharacterClass previous_ = schema::CharacterClass::other;
};

}  // namespace thimble
