#include "runtime/tokenizer/splitter.h"

#include <algorithm>
#include <array>

#include "format/llama_only.h"
#include "format/prefix.h"
#include "format/text_tables.h"

namespace thimble::tokenizer {
namespace {

using schema::CharacterClass;
using schema::SplitRule;

constexpr CharacterClass classify_ascii(char c) {
  if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) return CharacterClass::letter;
  if (c == ' ' || (c >= '\t' && c <= '\r')) return CharacterClass::space;
  return c >= '0' && c <= '9' ? CharacterClass::number : CharacterClass::other;
}

// Or a mark, where the rule has a class for those.
constexpr bool is_letter(CharacterClass kind) {
  return kind == CharacterClass::letter || (!kLlamaOnly && kind >= CharacterClass::capital);
}

constexpr bool is_newline(char c) { return c == '\r' || c == '\n'; }

// Zero unless the text starts with one. Without regard to case, a long s is an s too.
uint32_t contraction_bytes(std::string_view text, bool any_case) {
  if (text[0] != '\'') return 0;
  if (any_case && starts_with(text, "'\xC5\xBF")) return 3;
  std::array<char, 3> start{};
  for (size_t at = 0; at < std::min(start.size(), text.size()); ++at) {
    const bool capital = any_case && text[at] >= 'A' && text[at] <= 'Z';
    start[at] = capital ? static_cast<char>(text[at] - 'A' + 'a') : text[at];
  }
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (starts_with({start.data(), start.size()}, contraction))
      return static_cast<uint32_t>(contraction.size());
  }
  return 0;
}

}  // namespace

Splitter::Splitter(const schema::Tokenizer& tables)
    : ranges_(tables.character_ranges()), rule_(tables.split_rule()) {}

void Splitter::restart() { word_ = Word::closed; }

Splitter::Step Splitter::step(std::string_view text) {
  if (rule_ == SplitRule::whole) return {utf8::decode(text).bytes, false};
  if (!kLlamaOnly && rule_ == SplitRule::gpt4o) return step_gpt4o(text);
  return rule_ == SplitRule::llama3 || rule_ == SplitRule::qwen2 ? step_llama3(text)
                                                                 : step_gpt2(text);
}

Splitter::Step Splitter::go_on(uint32_t bytes, bool joins, Word word) {
  word_ = word;
  return {bytes, !joins};
}

Splitter::Step Splitter::step_gpt2(std::string_view text) {
  const auto stands_alone = [this](CharacterClass kind) {
    return rule_ == SplitRule::digits_gpt2 && kind == CharacterClass::number;
  };
  const auto [bytes, kind] = classify(text);
  if (stands_alone(kind)) return go_on(bytes, false, Word::closed);

  // White space runs together, but for its last character before a word. That one leads the word if
  // it is U+0020, and otherwise is a word itself.
  if (kind == CharacterClass::space) {
    const CharacterClass next = class_after(text, bytes);
    if (next == CharacterClass::space || stands_alone(next))
      return go_on(bytes, word_ == Word::spaces, Word::spaces);
    return go_on(bytes, false, text[0] == ' ' ? Word::lead : Word::closed);
  }

  const Word word = kind == CharacterClass::letter   ? Word::letters
                    : kind == CharacterClass::number ? Word::numerals
                                                     : Word::punctuation;
  const bool joins = word_ == word || word_ == Word::lead;
  const uint32_t contraction = joins ? 0 : contraction_bytes(text, false);
  return contraction != 0 ? go_on(contraction, false, Word::closed) : go_on(bytes, joins, word);
}

Splitter::Step Splitter::step_llama3(std::string_view text) {
  const auto [bytes, kind] = classify(text);
  if (kind == CharacterClass::space) return step_llama3_space(text, bytes);
  if (kind == CharacterClass::letter)
    return go_on(bytes, word_ == Word::letters || word_ == Word::lead, Word::letters);
  if (kind == CharacterClass::number) return step_llama3_numeral(bytes);

  if (word_ == Word::punctuation || word_ == Word::lead)
    return go_on(bytes, true, Word::punctuation);
  if (const uint32_t contraction = contraction_bytes(text, true))
    return go_on(contraction, false, Word::closed);
  const bool leads = class_after(text, bytes) == CharacterClass::letter;
  return go_on(bytes, false, leads ? Word::lead : Word::punctuation);
}

Splitter::Step Splitter::step_llama3_numeral(uint32_t bytes) {
  const bool joins = word_ == Word::numerals && numerals_ < (rule_ == SplitRule::qwen2 ? 1 : 3);
  if (!joins) numerals_ = 0;
  ++numerals_;
  return go_on(bytes, joins, Word::numerals);
}

// As for GPT-2, but a run of white space is first cut after its last newline.
Splitter::Step Splitter::step_llama3_space(std::string_view text, uint32_t bytes) {
  if (is_newline(text[0])) {
    if (word_ == Word::punctuation || word_ == Word::punctuation_and_newline)
      return go_on(bytes, true, Word::punctuation_and_newline);
    return go_on(bytes, word_ == Word::spaces || word_ == Word::newline, Word::newline);
  }
  const CharacterClass next = class_after(text, bytes);
  if (next == CharacterClass::space) {
    const bool joins =
        word_ == Word::spaces || (word_ == Word::newline && newline_ends_spaces(text));
    return go_on(bytes, joins, Word::spaces);
  }
  const bool leads = is_letter(next) || (next == CharacterClass::other && text[0] == ' ');
  return go_on(bytes, false, leads ? Word::lead : Word::closed);
}

Splitter::Step Splitter::step_gpt4o(std::string_view text) {
  const auto [bytes, kind] = classify(text);
  if (kind == CharacterClass::space) return step_llama3_space(text, bytes);
  if (kind == CharacterClass::number) return step_llama3_numeral(bytes);
  const bool continues_punctuation = kind == CharacterClass::mark && word_ == Word::punctuation;
  if (is_letter(kind) && !continues_punctuation) return step_gpt4o_letter(text, {bytes, kind});

  if (word_ == Word::punctuation || word_ == Word::lead)
    return go_on(bytes, true, Word::punctuation);
  if (word_ == Word::punctuation_and_newline && text[0] == '/') return go_on(bytes, true, word_);
  if (word_ == Word::capitals || word_ == Word::caseless || word_ == Word::letters) {
    if (const uint32_t contraction = contraction_bytes(text, true))
      return go_on(contraction, true, Word::closed);
  }
  return go_on(bytes, false, is_letter(class_after(text, bytes)) ? Word::lead : Word::punctuation);
}

// A word is capitals and then small letters, and what has no case may stand among either. It ends
// in capitals only if it has nothing else.
Splitter::Step Splitter::step_gpt4o_letter(std::string_view text, Character letter) {
  const bool in_word = word_ == Word::lead || word_ == Word::capitals || word_ == Word::caseless ||
                       word_ == Word::letters;
  if (letter.kind == CharacterClass::capital) {
    const bool joins =
        word_ == Word::caseless ? letter_ends_capitals(text) : in_word && word_ != Word::letters;
    return go_on(letter.bytes, joins, Word::capitals);
  }
  const bool past_capitals = letter.kind == CharacterClass::small_letter || word_ == Word::letters;
  return go_on(letter.bytes, in_word, past_capitals ? Word::letters : Word::caseless);
}

bool Splitter::letter_ends_capitals(std::string_view text) const {
  text = {text.data(), std::min<size_t>(text.size(), kLookaheadBytes)};
  while (!text.empty()) {
    const auto [bytes, kind] = classify(text);
    if (kind != CharacterClass::capital) return is_letter(kind);
    text.remove_prefix(bytes);
  }
  return false;
}

bool Splitter::newline_ends_spaces(std::string_view text) const {
  text = {text.data(), std::min<size_t>(text.size(), kLookaheadBytes)};
  while (!text.empty() && !is_newline(text[0])) {
    const auto [bytes, kind] = classify(text);
    if (kind != CharacterClass::space) return false;
    text.remove_prefix(bytes);
  }
  return !text.empty();
}

// The end of a text counts as a space.
CharacterClass Splitter::class_after(std::string_view text, uint32_t bytes) const {
  text.remove_prefix(bytes);
  return text.empty() ? CharacterClass::space : classify(text).kind;
}

Splitter::Character Splitter::classify(std::string_view text) const {
  if (static_cast<uint8_t>(text[0]) < kFirstRangedCodePoint) {
    const CharacterClass kind = classify_ascii(text[0]);
    if (kLlamaOnly || rule_ != SplitRule::gpt4o || kind != CharacterClass::letter) return {1, kind};
    return {1, text[0] < 'a' ? CharacterClass::capital : CharacterClass::small_letter};
  }
  const utf8::Character character = utf8::decode(text);
  if (character.form != utf8::Form::valid) return {character.bytes, CharacterClass::other};
  const std::span<const uint32_t> ranges = values_of(ranges_);
  const auto after = std::partition_point(ranges.begin(), ranges.end(), [&](uint32_t range) {
    return CharacterRange::unpack(range).first <= character.code_point;
  });
  return {character.bytes, CharacterRange::unpack(*(after - 1)).kind};
}

}  // namespace thimble::tokenizer
