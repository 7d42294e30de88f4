#include "tools/convert/text/character_ranges.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "format/text_tables.h"

namespace thimble::convert {
namespace {

using schema::CharacterClass;

constexpr uint32_t kNextLine = 0x85;  // The one control character past ASCII that is white space.

struct Run {
  uint32_t first;
  uint32_t last;
};

// Debian 12's utf8proc knows Unicode 15.0. The patterns of tokenizers 0.23 know these as well...
constexpr auto kNewerLetters = std::to_array<Run>(
    {{0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3},
     {0x10D4A, 0x10D65}, {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x11380, 0x11389},
     {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7},
     {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0}, {0x13460, 0x143FA},
     {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED},
     {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D}});
constexpr auto kNewerNumbers = std::to_array<Run>({{0x10D40, 0x10D49},
                                                   {0x116D0, 0x116E3},
                                                   {0x11BF0, 0x11BF9},
                                                   {0x16130, 0x16139},
                                                   {0x16D70, 0x16D79},
                                                   {0x1CCF0, 0x1CCF9},
                                                   {0x1E5F1, 0x1E5FA}});

// ...and its Digits step, which has tables of its own, also these.
constexpr auto kNewerDigits = std::to_array<Run>({{0x11DE0, 0x11DE9}, {0x16FF4, 0x16FF6}});

CharacterClass classify_newer(uint32_t code_point, schema::SplitRule rule) {
  if (code_point > kNewerLetters.back().last) return CharacterClass::other;
  const auto is_in = [&](std::span<const Run> runs) {
    return std::ranges::any_of(
        runs, [&](Run run) { return code_point >= run.first && code_point <= run.last; });
  };
  if (is_in(kNewerLetters)) return CharacterClass::letter;
  const bool is_number =
      is_in(kNewerNumbers) || (rule == schema::SplitRule::digits_gpt2 && is_in(kNewerDigits));
  return is_number ? CharacterClass::number : CharacterClass::other;
}

CharacterClass classify(uint32_t code_point, schema::SplitRule rule) {
  switch (utf8proc_category(static_cast<int32_t>(code_point))) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO: return CharacterClass::letter;
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO: return CharacterClass::number;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP: return CharacterClass::space;
    case UTF8PROC_CATEGORY_CN: return classify_newer(code_point, rule);
    default: return code_point == kNextLine ? CharacterClass::space : CharacterClass::other;
  }
}

std::vector<uint32_t> scan_classes(schema::SplitRule rule) {
  std::vector<uint32_t> ranges;
  for (uint32_t code_point = kFirstRangedCodePoint; code_point <= kLastCodePoint; ++code_point) {
    const CharacterRange range{code_point, classify(code_point, rule)};
    if (ranges.empty() || CharacterRange::unpack(ranges.back()).kind != range.kind) {
      ranges.push_back(range.pack());
    }
  }
  return ranges;
}

}  // namespace

// Scanning Unicode is most of the work of importing a small tokenizer, so it is done once.
std::vector<uint32_t> character_ranges(schema::SplitRule rule) {
  if (rule == schema::SplitRule::digits_gpt2) {
    static const std::vector<uint32_t> with_newer_digits = scan_classes(rule);
    return with_newer_digits;
  }
  static const std::vector<uint32_t> usual = scan_classes(rule);
  return usual;
}

}  // namespace thimble::convert
