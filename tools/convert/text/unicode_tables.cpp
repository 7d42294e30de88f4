#include "tools/convert/text/unicode_tables.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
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

bool is_in(std::span<const Run> runs, uint32_t code_point) {
  return std::ranges::any_of(
      runs, [&](Run run) { return code_point >= run.first && code_point <= run.last; });
}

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
// Those of the letters that have a case.
constexpr auto kNewerCapitals = std::to_array<Run>(
    {{0x1C89, 0x1C89}, {0xA7CB, 0xA7CC}, {0xA7DA, 0xA7DA}, {0xA7DC, 0xA7DC}, {0x10D50, 0x10D65}});
constexpr auto kNewerSmallLetters =
    std::to_array<Run>({{0x1C8A, 0x1C8A}, {0xA7CD, 0xA7CD}, {0xA7DB, 0xA7DB}, {0x10D70, 0x10D85}});
constexpr auto kNewerMarks = std::to_array<Run>({{0x897, 0x897},
                                                 {0x10D69, 0x10D6D},
                                                 {0x10EFC, 0x10EFC},
                                                 {0x113B8, 0x113C0},
                                                 {0x113C2, 0x113C2},
                                                 {0x113C5, 0x113C5},
                                                 {0x113C7, 0x113CA},
                                                 {0x113CC, 0x113D0},
                                                 {0x113D2, 0x113D2},
                                                 {0x113E1, 0x113E2},
                                                 {0x11F5A, 0x11F5A},
                                                 {0x1611E, 0x1612F},
                                                 {0x1E5EE, 0x1E5EF}});

// ...and its Digits step, which has tables of its own, also these.
constexpr auto kNewerDigits = std::to_array<Run>({{0x11DE0, 0x11DE9}, {0x16FF4, 0x16FF6}});

CharacterClass classify_newer(uint32_t code_point, Splitting splitting) {
  if (code_point > kNewerLetters.back().last) return CharacterClass::other;
  if (is_in(kNewerCapitals, code_point)) return CharacterClass::capital;
  if (is_in(kNewerSmallLetters, code_point)) return CharacterClass::small_letter;
  if (is_in(kNewerMarks, code_point)) return CharacterClass::mark;
  if (is_in(kNewerLetters, code_point)) return CharacterClass::letter;
  const bool is_number = is_in(kNewerNumbers, code_point) ||
                         (splitting == Splitting::digits_gpt2 && is_in(kNewerDigits, code_point));
  return is_number ? CharacterClass::number : CharacterClass::other;
}

CharacterClass classify_finely(uint32_t code_point, Splitting splitting) {
  switch (utf8proc_category(static_cast<int32_t>(code_point))) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LT: return CharacterClass::capital;
    case UTF8PROC_CATEGORY_LL: return CharacterClass::small_letter;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME: return CharacterClass::mark;
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO: return CharacterClass::letter;
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO: return CharacterClass::number;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP: return CharacterClass::space;
    case UTF8PROC_CATEGORY_CN: return classify_newer(code_point, splitting);
    default: return code_point == kNextLine ? CharacterClass::space : CharacterClass::other;
  }
}

CharacterClass classify(uint32_t code_point, Splitting splitting) {
  const CharacterClass kind = classify_finely(code_point, splitting);
  if (splitting == Splitting::gpt4o || kind < CharacterClass::capital) return kind;
  const bool is_letter = kind != CharacterClass::mark || splitting == Splitting::qwen3_5;
  return is_letter ? CharacterClass::letter : CharacterClass::other;
}

std::vector<uint32_t> scan_classes(Splitting splitting) {
  std::vector<uint32_t> ranges;
  for (uint32_t code_point = kFirstRangedCodePoint; code_point <= kLastCodePoint; ++code_point) {
    const CharacterRange range{code_point, classify(code_point, splitting)};
    if (ranges.empty() || CharacterRange::unpack(ranges.back()).kind != range.kind) {
      ranges.push_back(range.pack());
    }
  }
  return ranges;
}

using Points = std::vector<int32_t>;

// The normalizer of tokenizers 0.23 knows Unicode 9, and leaves these later characters alone.
constexpr auto kTooNew = std::to_array<Run>(
    {{0x7FD, 0x7FD},     {0x898, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x1715, 0x1715},
     {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x10D24, 0x10D27},
     {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
     {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
     {0x11938, 0x11938}, {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0},
     {0x11A34, 0x11A34}, {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D42},
     {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x11F41, 0x11F42}, {0x16FF0, 0x16FF1},
     {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF},
     {0x1E4EC, 0x1E4EF}});

Points decomposed(int32_t code_point) {
  Points parts(kMaxDecompositionParts);
  parts.resize(utf8proc_decompose_char(code_point, parts.data(), std::ssize(parts),
                                       UTF8PROC_DECOMPOSE, nullptr));
  return parts;
}

// Zero unless they make one character.
uint32_t composed(Points parts) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  return utf8proc_normalize_utf32(parts.data(), std::ssize(parts), options) == 1 ? parts[0] : 0;
}

void add_decomposition(uint32_t code_point, schema::CompositionT& tables) {
  const Points parts = decomposed(static_cast<int32_t>(code_point));
  for (uint32_t index = 0; index < parts.size(); ++index) {
    tables.decompositions.push_back(
        Triple{code_point, index, static_cast<uint32_t>(parts[index])}.pack());
  }
  // Parts compose from the left, so the last step takes the last part.
  if (parts.size() > 1 && composed(parts) == code_point) {
    tables.pairs.push_back(Triple{composed({parts.begin(), parts.end() - 1}),
                                  static_cast<uint32_t>(parts.back()), code_point}
                               .pack());
  }
}

schema::CompositionT scan_compositions() {
  schema::CompositionT tables;
  tables.class_ranges = {0};
  for (uint32_t code_point = kFirstRangedCodePoint; code_point <= kLastCodePoint; ++code_point) {
    const utf8proc_property_t& property = *utf8proc_get_property(static_cast<int32_t>(code_point));
    const bool combines = property.combining_class != 0 && !is_in(kTooNew, code_point);
    const uint32_t combining_class = combines ? property.combining_class : 0;
    if ((tables.class_ranges.back() & 0xFFU) != combining_class) {
      tables.class_ranges.push_back(code_point << 8U | combining_class);
    }
    const bool decomposes = property.decomp_seqindex != UINT16_MAX && property.decomp_type == 0;
    if (decomposes && !is_in(kTooNew, code_point)) add_decomposition(code_point, tables);
  }
  std::ranges::sort(tables.pairs);
  return tables;
}

}  // namespace

// Scanning Unicode is most of the work of importing a small tokenizer, so it is done once.
std::vector<uint32_t> character_ranges(Splitting splitting) {
  static std::mutex mutex;
  static std::map<Splitting, std::vector<uint32_t>> scanned;
  const std::scoped_lock lock(mutex);
  std::vector<uint32_t>& ranges = scanned[splitting];
  if (ranges.empty()) ranges = scan_classes(splitting);
  return ranges;
}

std::unique_ptr<schema::CompositionT> make_composition() {
  static const schema::CompositionT tables = scan_compositions();
  return std::make_unique<schema::CompositionT>(tables);
}

}  // namespace thimble::convert
