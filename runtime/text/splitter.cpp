#include "runtime/text/splitter.h"

#include <algorithm>

#include "format/text_tables.h"

namespace thimble {
namespace {

using schema::CharacterClass;

constexpr CharacterClass classify_ascii(char c) {
  if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) return CharacterClass::letter;
  if (c == ' ' || (c >= '\t' && c <= '\r')) return CharacterClass::space;
  return c >= '0' && c <= '9' ? CharacterClass::number : CharacterClass::other;
}

// Zero unless the text starts with one.
uint32_t contraction_bytes(std::string_view text) {
  if (text[0] != '\'') return 0;
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(contraction)) return static_cast<uint32_t>(contraction.size());
  }
  return 0;
}

}  // namespace

Splitter::Splitter(const schema::Tokenizer& tables)
    : ranges_(tables.character_ranges()),
      single_digits_(tables.split_rule() == schema::SplitRule::digits_gpt2) {}

void Splitter::restart() { word_ = Word::nothing; }

Splitter::Step Splitter::step(std::string_view text) {
  const auto [bytes, kind] = classify(text);
  if (stands_alone(kind)) {
    word_ = Word::nothing;
    return {bytes, true};
  }
  if (kind == CharacterClass::space) return {bytes, space_starts_word(text, bytes)};

  const bool joins =
      word_ == Word::any_but_space || (word_ == Word::same_class && kind == previous_);
  if (const uint32_t contraction = joins ? 0 : contraction_bytes(text); contraction != 0) {
    word_ = Word::nothing;
    return {contraction, true};
  }
  word_ = Word::same_class;
  previous_ = kind;
  return {bytes, !joins};
}

// White space runs together, but for its last character before a word. That one leads the word if
// it is U+0020, and otherwise is a word itself.
bool Splitter::space_starts_word(std::string_view text, uint32_t bytes) {
  const bool leads = text[0] == ' ';
  text.remove_prefix(bytes);
  const CharacterClass next = text.empty() ? CharacterClass::space : classify(text).kind;
  if (next != CharacterClass::space && !stands_alone(next)) {
    word_ = leads ? Word::any_but_space : Word::nothing;
    return true;
  }
  const bool joins = word_ == Word::same_class && previous_ == CharacterClass::space;
  word_ = Word::same_class;
  previous_ = CharacterClass::space;
  return !joins;
}

bool Splitter::stands_alone(CharacterClass kind) const {
  return single_digits_ && kind == CharacterClass::number;
}

Splitter::Character Splitter::classify(std::string_view text) const {
  if (static_cast<uint8_t>(text[0]) < kFirstRangedCodePoint) return {1, classify_ascii(text[0])};
  const utf8::Character character = utf8::decode(text);
  if (character.form != utf8::Form::valid) return {character.bytes, CharacterClass::other};
  const std::span<const uint32_t> ranges = values_of(ranges_);
  const auto after = std::partition_point(ranges.begin(), ranges.end(), [&](uint32_t range) {
    return CharacterRange::unpack(range).first <= character.code_point;
  });
  return {character.bytes, CharacterRange::unpack(*(after - 1)).kind};
}

}  // namespace thimble
