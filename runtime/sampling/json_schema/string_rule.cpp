#include "runtime/sampling/json_schema/string_rule.h"

#include <algorithm>
#include <array>

namespace thimble::json_schema {

bool StringRule::may_add(Prefix prefix, std::string_view whole_characters) const {
  while (!whole_characters.empty()) {
    const auto lead = static_cast<uint8_t>(whole_characters.front());
    const utf8::Character next = lead < regex::kAsciiEnd
                                     ? utf8::Character{utf8::Form::valid, 1, lead}
                                     : utf8::decode(whole_characters);
    if (!add(prefix, next.code_point)) return false;
    whole_characters.remove_prefix(next.bytes);
  }
  return true;
}

bool StringRule::may_add_one_of(const Prefix& prefix, uint32_t first, uint32_t end) const {
  return dfa_.any_run([&](uint32_t run_first, uint32_t run_end, uint32_t class_id) {
    if (!is_viable(dfa_.next(prefix.state, class_id), prefix.characters + 1)) return false;
    // Each that fails does so by another value of the taboo, so this is brief.
    for (uint32_t character = std::max(first, run_first); character < std::min(end, run_end);
         ++character) {
      if (Prefix longer = prefix; add(longer, character)) return true;
    }
    return false;
  });
}

uint32_t StringRule::count_next(uint32_t state, uint32_t characters) const {
  uint32_t count = 0;
  dfa_.any_run([&](uint32_t first, uint32_t end, uint32_t class_id) {
    if (is_viable(dfa_.next(state, class_id), characters + 1)) count += end - first;
    return false;
  });
  return count;
}

uint32_t StringRule::quickest_character(const Prefix& prefix) const {
  uint32_t quickest = 0;
  uint32_t least_distance = UINT32_MAX;
  dfa_.any_run([&](uint32_t first, uint32_t /*end*/, uint32_t class_id) {
    const uint32_t next = dfa_.next(prefix.state, class_id);
    if (dfa_.distance(next) < least_distance && is_viable(next, prefix.characters + 1)) {
      least_distance = dfa_.distance(next);
      quickest = first;
    }
    return false;
  });
  return quickest;
}

bool StringRule::shortest_ending_is_free(Prefix prefix) const {
  while (!is_complete(prefix)) prefix = after(prefix, quickest_character(prefix));
  return !taboo_.has(prefix.hash);
}

uint32_t StringRule::count_endings(Prefix prefix, uint32_t enough) const {
  // Counting all the turnings is quicker than trying one, and usually shows that there are plenty.
  uint32_t turnings = 1;
  for (Prefix along = prefix;; along = after(along, quickest_character(along))) {
    turnings += count_next(along.state, along.characters) - (is_complete(along) ? 0 : 1);
    if (turnings >= taboo_.size() + enough) return enough;
    if (is_complete(along)) break;
  }

  uint32_t count = shortest_ending_is_free(prefix) ? 1 : 0;
  while (count < enough) {
    const bool last = is_complete(prefix);
    const uint32_t straight_on = last ? regex::kUnicodeEnd : quickest_character(prefix);
    dfa_.any_run([&](uint32_t first, uint32_t end, uint32_t class_id) {
      if (!is_viable(dfa_.next(prefix.state, class_id), prefix.characters + 1)) return false;
      for (uint32_t character = first; character < end && count < enough; ++character) {
        if (character != straight_on && shortest_ending_is_free(after(prefix, character))) ++count;
      }
      return count == enough;
    });
    if (last) break;
    prefix = after(prefix, straight_on);
  }
  return count;
}

bool StringRule::admits(Value string) const {
  Prefix prefix;
  StringBytes characters(string);
  for (int32_t next = characters.read_character(); next >= 0; next = characters.read_character())
    prefix = after(prefix, next);
  return prefix.characters <= characters_.most && may_end(prefix);
}

bool OpenCharacter::read(uint8_t byte) {
  if (!is_open()) {
    if (byte < ' ' || (byte >= 0x80 && byte < 0xC2) || byte > 0xF4) return false;
    form_ = byte == '\\'  ? kAfterBackslash
            : byte < 0x80 ? 1
            : byte < 0xE0 ? 2
            : byte < 0xF0 ? 3
                          : 4;
    bytes_left_ = static_cast<uint8_t>(byte == '\\' ? 1 : form_ - 1);
    bits_ = byte == '\\' ? 0 : form_ == 1 ? byte : byte & (0x7FU >> form_);
    return true;
  }
  --bytes_left_;
  if (form_ == kInHex) {
    bits_ = bits_ << 4U | (hex_value(byte) & 0xF);
    return hex_value(byte) >= 0;
  }
  if (form_ != kAfterBackslash) {
    bits_ = bits_ << 6U | (byte & 0x3FU);
    return byte >> 6U == 2;
  }
  if (byte == 'u') {
    form_ = kInHex;
    bytes_left_ = 4;
    return true;
  }
  const size_t escape = kEscapeLetters.find(static_cast<char>(byte));
  if (escape != std::string_view::npos) bits_ = static_cast<uint8_t>(kEscapedBytes[escape]);
  return escape != std::string_view::npos;
}

bool OpenCharacter::add(const StringRule& rule, Prefix& prefix, uint8_t byte) {
  if (!read(byte)) return false;
  const bool escaped = form_ >= kAfterBackslash;
  const uint32_t open_bits = bytes_left_ * (form_ == kAfterBackslash ? 16U : escaped ? 4U : 6U);
  // UTF-8 is never longer than it has to be.
  constexpr std::array<uint32_t, 7> kLeast = {0, 0, 0x80, 0x800, 0x10000, 0, 0};
  const uint32_t first = std::max(bits_ << open_bits, kLeast[form_]);
  const uint32_t end = std::min((bits_ + 1) << open_bits, regex::kUnicodeEnd);

  // Under a pattern, ASCII is escaped only where it must be. Then a date is written as a date.
  if (escaped && !rule.dfa().matches_anything()) {
    const auto may_add_within = [&](const std::array<uint32_t, 2>& range) {
      return rule.may_add_one_of(prefix, std::max(first, range[0]), std::min(end, range[1]));
    };
    constexpr auto kEscapable = std::to_array<std::array<uint32_t, 2>>(
        {{0, ' '}, {'"', '"' + 1}, {'\\', '\\' + 1}, {regex::kAsciiEnd, regex::kUnicodeEnd}});
    if (std::ranges::none_of(kEscapable, may_add_within)) return false;
  } else if (is_open() && !rule.may_add_one_of(prefix, first, end)) {
    return false;
  }
  if (is_open()) return true;
  *this = {};
  return rule.add(prefix, first);
}

}  // namespace thimble::json_schema
