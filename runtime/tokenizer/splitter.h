#pragma once

#include <cstdint>
#include <string_view>

#include "format/text_generated.h"
#include "runtime/tokenizer/utf8.h"

namespace thimble::tokenizer {

// Finds where words start, a character at a time, so a word may be of any length. It cuts where
// the matches of GPT-2's pattern begin, or of Llama 3's, or of GPT-4o's:
//
//   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
//
//   (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|
//    ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
//
//   [^\r\n\p{L}\p{N}]?U*L+C?|[^\r\n\p{L}\p{N}]?U+L*C?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|
//   \s*[\r\n]+|\s+(?!\S)|\s+
//
// In the last, C is a contraction. U and L are the marks and the letters, but for the small letters
// in U and the capitals in L.
class Splitter {
 public:
  // A decision looks at no more than this. Only the searches for a further newline and for the
  // end of some capitals need much of it.
  static constexpr uint32_t kLookaheadBytes = 256;

  struct Step {
    uint32_t bytes;
    bool starts_word;
  };

  explicit Splitter(const schema::Tokenizer& tables);

  // Steps over the first character. `text` has kLookaheadBytes, or is all that is left.
  Step step(std::string_view text);

  // What follows is a new text.
  void restart();

 private:
  // What the open word ends in, which decides what it takes next.
  enum class Word : uint8_t {
    closed,
    lead,      // One character, which goes with the next.
    capitals,  // These two are GPT-4o's, before a word's first small letter.
    caseless,
    letters,
    numerals,
    punctuation,
    punctuation_and_newline,
    spaces,
    newline
  };

  struct Character {
    uint32_t bytes;
    schema::CharacterClass kind;
  };

  Character classify(std::string_view text) const;
  schema::CharacterClass class_after(std::string_view text, uint32_t bytes) const;
  bool newline_ends_spaces(std::string_view text) const;
  bool letter_ends_capitals(std::string_view text) const;

  Step step_gpt2(std::string_view text);
  Step step_llama3(std::string_view text);
  Step step_llama3_space(std::string_view text, uint32_t bytes);
  Step step_llama3_numeral(uint32_t bytes);
  Step step_gpt4o(std::string_view text);
  Step step_gpt4o_letter(std::string_view text, Character letter);
  Step go_on(uint32_t bytes, bool joins, Word word);

  const flatbuffers::Vector<uint32_t>* ranges_ = nullptr;
  schema::SplitRule rule_ = schema::SplitRule::gpt2;
  Word word_ = Word::closed;
  uint8_t numerals_ = 0;
};

}  // namespace thimble::tokenizer
