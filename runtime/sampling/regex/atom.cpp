#include "runtime/sampling/regex/atom.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/sampling/regex/dfa.h"

namespace thimble::regex {
namespace {

// Enough of Unicode to write the common scripts, without its tables.
enum Sort : uint8_t {
  kSymbol,  // Neither a letter, a digit nor a space.
  kSpace,
  kOddSpace,
  kDigit,
  kUnderscore,
  kUpper,
  kLower,
  kWideUpper,
  kWideLower,
  kWideLetter,  // Of either case, or of none.
  kUnknown,     // But not a space.
};

constexpr auto kSorts = std::to_array<Run>({
    {0, kSymbol},
    {0x9, kSpace},
    {0xE, kSymbol},
    {0x1C, kOddSpace},
    {' ', kSpace},
    {'!', kSymbol},
    {'0', kDigit},
    {':', kSymbol},
    {'A', kUpper},
    {'[', kSymbol},
    {'_', kUnderscore},
    {'`', kSymbol},
    {'a', kLower},
    {'{', kSymbol},
    {0x85, kOddSpace},
    {0x86, kSymbol},
    {0xA0, kOddSpace},
    {0xA1, kSymbol},
    {0xAA, kUnknown},
    {0xBF, kSymbol},
    {0xC0, kWideUpper},
    {0xD7, kSymbol},
    {0xD8, kWideUpper},
    {0xDF, kWideLower},
    {0xF7, kSymbol},
    {0xF8, kWideLower},
    {0x100, kWideLetter},
    {0x2B0, kUnknown},
    {0x388, kWideLetter},
    {0x38B, kUnknown},
    {0x391, kWideUpper},
    {0x3A2, kUnknown},
    {0x3A3, kWideUpper},
    {0x3AC, kWideLower},
    {0x3CF, kUnknown},
    {0x400, kWideUpper},
    {0x430, kWideLower},
    {0x460, kUnknown},
    {0x5D0, kWideLetter},
    {0x5EB, kUnknown},
    {0x620, kWideLetter},
    {0x64B, kUnknown},
    {0x1680, kOddSpace},
    {0x1681, kUnknown},
    {0x1E00, kWideLetter},
    {0x1F00, kUnknown},
    {0x2000, kOddSpace},
    {0x200B, kUnknown},
    {0x2010, kSymbol},
    {0x2028, kOddSpace},
    {0x202A, kUnknown},
    {0x202F, kOddSpace},
    {0x2030, kUnknown},
    {0x205F, kOddSpace},
    {0x2060, kUnknown},
    {0x3000, kOddSpace},
    {0x3001, kSymbol},
    {0x3005, kUnknown},
    {0x3041, kWideLetter},
    {0x3097, kUnknown},
    {0x30A1, kWideLetter},
    {0x30FB, kUnknown},
    {0x30FC, kWideLetter},
    {0x3100, kUnknown},
    {0x4E00, kWideLetter},
    {0x9FA6, kUnknown},
    {0xAC00, kWideLetter},
    {0xD7A4, kUnknown},
    {0xFEFF, kOddSpace},
    {0xFF00, kUnknown},
    {0x1F300, kSymbol},
    {0x1F650, kUnknown},
    {kUnicodeEnd, kUnknown},
});

const Run* sort_after(uint32_t character) {
  return std::ranges::upper_bound(kSorts, character, {}, &Run::first);
}

constexpr uint32_t bit_of(Sort sort) { return 1U << sort; }
constexpr uint16_t set_of(auto... sorts) { return static_cast<uint16_t>((bit_of(sorts) | ...)); }

struct NamedClass {
  std::string_view name;
  uint16_t sure_sorts;
  uint16_t doubtful_sorts;
};

constexpr uint16_t kWide = set_of(kWideUpper, kWideLower, kWideLetter);
constexpr auto kNamedClasses = std::to_array<NamedClass>({
    {"d", set_of(kDigit), set_of(kUnknown)},
    {"w", set_of(kDigit, kUnderscore, kUpper, kLower), kWide | set_of(kUnknown)},
    {"s", set_of(kSpace), set_of(kOddSpace)},
    {"p{L}", set_of(kUpper, kLower) | kWide, set_of(kUnknown)},
    {"p{Lu}", set_of(kUpper, kWideUpper), set_of(kWideLetter, kUnknown)},
    {"p{Ll}", set_of(kLower, kWideLower), set_of(kWideLetter, kUnknown)},
    {"p{N}", set_of(kDigit), set_of(kUnknown)},
    {"p{Nd}", set_of(kDigit), set_of(kUnknown)},
});

Match flipped(Match match) { return static_cast<Match>(2 - static_cast<int>(match)); }

// Reads an atom, and meanwhile works out what it makes of one character.
class Reader {
 public:
  Reader(const uint32_t* atom, uint32_t character) : at_(atom), character_(character) {
    if (take('[')) {
      read_class();
    } else if (take('.')) {
      add_range('\n', '\n');
      add_range('\r', '\r', Match::maybe);
      add_range(0x2028, 0x2029, Match::maybe);
      match_ = flipped(match_);
    } else if (const uint32_t single = read_item(); single != kNoSingle) {
      add_range(single, single);
    }
  }

  const uint32_t* end() const { return malformed_ ? nullptr : at_; }
  Match match() const { return match_; }
  uint32_t boundary() const { return boundary_; }

 private:
  static constexpr uint32_t kNoSingle = UINT32_MAX;

  bool take(char mark) {
    if (*at_ != static_cast<uint8_t>(mark)) return false;
    ++at_;
    return true;
  }
  uint32_t fail() {
    malformed_ = true;
    return kNoSingle;
  }

  void add_range(uint32_t first, uint32_t last, Match match = Match::yes) {
    if (character_ > last) return;
    boundary_ = std::min(boundary_, character_ < first ? first : last + 1);
    if (character_ >= first) match_ = std::max(match_, match);
  }

  void read_class() {
    const bool negated = take('^');
    // A bracket that comes first stands for itself, as in Python and Rust.
    do {
      if (*at_ == '[' && at_[1] == ':') fail();  // Only Rust has POSIX's classes.
      const uint32_t first = read_item();
      if (first == kNoSingle) continue;
      uint32_t last = first;
      if (*at_ == '-' && at_[1] != ']' && take('-')) last = read_item();
      if (last < first) fail();
      // ECMA-262 reads [+-\w] as three items.
      if (last == kNoSingle) add_range('-', '-');
      add_range(first, last == kNoSingle ? first : last);
    } while (!malformed_ && !take(']'));
    if (negated) match_ = flipped(match_);
  }

  // A named class is added at once, and is no single character.
  uint32_t read_item() {
    const bool escaped = take('\\');
    if (*at_ >= kEndOfExpression) return fail();
    if (escaped && read_named_class()) return kNoSingle;
    const uint32_t letter = *at_++ & ~kQuoted;
    if (!escaped || letter >= kAsciiEnd) return letter;
    if (letter == 'x' || letter == 'u') return read_hex(letter == 'x' ? 2 : 4);
    if (letter == '0' && (*at_ < '0' || *at_ > '9')) return 0;
    const size_t control = std::string_view("tnvfr").find(static_cast<char>(letter));
    if (control != std::string_view::npos) return '\t' + static_cast<uint32_t>(control);
    const uint32_t sort = sort_after(letter)[-1].class_id();
    return sort == kDigit || sort == kUpper || sort == kLower ? fail() : letter;
  }

  uint32_t read_hex(int digits) {
    uint32_t value = 0;
    for (; digits > 0; --digits, ++at_) {
      const uint32_t letter = *at_ | 0x20U;
      const bool decimal = *at_ >= '0' && *at_ <= '9';
      if (!decimal && (letter < 'a' || letter > 'f')) return fail();
      value = value * 16 + (decimal ? *at_ - '0' : letter - 'a' + 10);
    }
    return value;
  }

  // A capital letter negates it.
  bool read_named_class() {
    for (const NamedClass& named : kNamedClasses) {
      size_t length = (*at_ | 0x20U) == static_cast<uint8_t>(named.name[0]) ? 1 : 0;
      while (length > 0 && length < named.name.size() &&
             at_[length] == static_cast<uint8_t>(named.name[length]))
        ++length;
      if (length < named.name.size()) continue;
      const Run* after = sort_after(character_);
      const uint32_t bit = 1U << after[-1].class_id();
      const Match match = (named.sure_sorts & bit) != 0       ? Match::yes
                          : (named.doubtful_sorts & bit) != 0 ? Match::maybe
                                                              : Match::no;
      add_range(character_, after->first() - 1, *at_ < 'a' ? flipped(match) : match);
      at_ += length;
      return true;
    }
    return false;
  }

  const uint32_t* at_;
  uint32_t character_;
  uint32_t boundary_ = kUnicodeEnd;
  Match match_ = Match::no;
  bool malformed_ = false;
};

}  // namespace

const uint32_t* skip_atom(const uint32_t* atom) { return Reader(atom, 0).end(); }

Match match_atom(const uint32_t* atom, uint32_t character) {
  return Reader(atom, character).match();
}

uint32_t next_boundary(const uint32_t* atom, uint32_t character) {
  return Reader(atom, character).boundary();
}

}  // namespace thimble::regex
