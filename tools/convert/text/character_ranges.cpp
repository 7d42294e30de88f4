#include "tools/convert/text/character_ranges.h"

#include <utf8proc.h>

#include "format/text_tables.h"

namespace thimble::convert {
namespace {

using schema::CharacterClass;

constexpr uint32_t kLastCodePoint = 0x10FFFF;
constexpr uint32_t kNextLine = 0x85;  // The one control character past ASCII that is white space.

CharacterClass classify(uint32_t code_point) {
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
    default: return code_point == kNextLine ? CharacterClass::space : CharacterClass::other;
  }
}

}  // namespace

std::vector<uint32_t> character_ranges() {
  std::vector<uint32_t> ranges;
  for (uint32_t code_point = kFirstRangedCodePoint; code_point <= kLastCodePoint; ++code_point) {
    const CharacterRange range{code_point, classify(code_point)};
    if (ranges.empty() || CharacterRange::unpack(ranges.back()).kind != range.kind) {
      ranges.push_back(range.pack());
    }
  }
  return ranges;
}

}  // namespace thimble::convert
