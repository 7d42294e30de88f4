#include "tools/chat/jinja/string_functions.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace thimble::jinja {
namespace {

constexpr size_t kMostCharacterBytes = 4;

template <class Drops>
std::string_view drop_leading(std::string_view text, const Drops& drops) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!drops(character.code, text.substr(0, character.bytes))) break;
    text.remove_prefix(character.bytes);
  }
  return text;
}

template <class Drops>
std::string_view drop_trailing(std::string_view text, const Drops& drops) {
  while (!text.empty()) {
    const Character character = last_character(text);
    if (!drops(character.code, text.substr(text.size() - character.bytes))) break;
    text.remove_suffix(character.bytes);
  }
  return text;
}

bool drops_space(int32_t code, std::string_view /*bytes*/) { return is_space(code); }
bool drops_word(int32_t code, std::string_view /*bytes*/) { return !is_space(code); }

bool ends_line(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

// Of the first or the last word, where no white space comes before it.
size_t word_bytes(Heap& heap, std::string_view text, bool first) {
  const size_t bytes =
      text.size() -
      (first ? drop_leading(text, drops_word) : drop_trailing(text, drops_word)).size();
  heap.spend(bytes);
  return bytes;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  if (U8_IS_SINGLE(bytes[0])) return {bytes[0], 1};
  const auto size = static_cast<int32_t>(std::min(text.size(), kMostCharacterBytes));
  int32_t at = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, at, size, code);  // NOLINT(*-inc-dec-in-conditions)
  return {code, code < 0 ? 1 : static_cast<size_t>(at)};
}

Character last_character(std::string_view text) {
  for (size_t bytes = 1; bytes <= std::min(text.size(), kMostCharacterBytes); ++bytes) {
    const Character character = first_character(text.substr(text.size() - bytes));
    if (character.code >= 0 && character.bytes == bytes) return character;
  }
  return {-1, 1};
}

std::string encode_character(uint32_t code) {
  std::array<uint8_t, kMostCharacterBytes> bytes{};
  uint8_t* out = bytes.data();
  size_t size = 0;
  U8_APPEND_UNSAFE(out, size, code);
  return {out, out + size};
}

bool is_space(int32_t code) {
  return (code >= 0x1C && code <= 0x1F) || (code >= 0 && u_isUWhiteSpace(code) != 0);
}

std::string_view without_leading_space(std::string_view text) {
  return drop_leading(text, drops_space);
}

std::string_view without_trailing_space(std::string_view text) {
  return drop_trailing(text, drops_space);
}

size_t count_characters(Heap& heap, std::string_view text) {
  heap.spend(text.size() / 4);
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).bytes);
  return count;
}

size_t offset_of_character(Heap& heap, std::string_view text, int64_t index) {
  const auto forwards = [&index](int32_t, std::string_view) { return index-- > 0; };
  const auto backwards = [&index](int32_t, std::string_view) { return index++ < 0; };
  const bool from_end = index < 0;
  const size_t left =
      (from_end ? drop_trailing(text, backwards) : drop_leading(text, forwards)).size();
  heap.spend((text.size() - left) / 4);
  return from_end ? left : text.size() - left;
}

List characters_of(Heap& heap, const Text& text) {
  List characters;
  characters.reserve(heap, count_characters(heap, text.view()));
  for (size_t at = 0, bytes = 0; at < text.size(); at += bytes) {
    bytes = first_character(text.view().substr(at)).bytes;
    characters.push(heap, text.substr(at, bytes));
  }
  return characters;
}

// memmem takes linear time whatever the texts are, and the standard library's search does not.
size_t find(Heap& heap, std::string_view text, std::string_view part, size_t from) {
  if (from > text.size() || part.size() > text.size() - from) return Text::kNowhere;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const size_t at = found != nullptr ? static_cast<const char*>(found) - text.data() : text.size();
  heap.scan(at - from + part.size());
  return found != nullptr ? at : Text::kNowhere;
}

size_t find_last(Heap& heap, std::string_view text, std::string_view part) {
  for (; text.size() >= part.size(); text.remove_suffix(1)) {
    heap.scan(part.size());
    if (text.ends_with(part)) return text.size() - part.size();
  }
  return Text::kNowhere;
}

Text strip(Heap& heap, Text text, const Value& characters, Ends ends) {
  const auto drops = [&](int32_t code, std::string_view bytes) {
    heap.spend(1);
    return characters.is_absent() ? is_space(code)
                                  : find(heap, characters.text().view(), bytes) != Text::kNowhere;
  };
  if (ends != Ends::right)
    text = text.substr(text.size() - drop_leading(text.view(), drops).size());
  if (ends != Ends::left) text = text.substr(0, drop_trailing(text.view(), drops).size());
  return text;
}

List split(Heap& heap, Text text, const Value& separator, int64_t most, Ends from) {
  const bool by_words = separator.is_absent();
  const std::string_view gap = by_words ? "" : separator.text().view();
  if (!by_words && gap.empty()) refuse("it splits a string at nothing");
  const bool forwards = from == Ends::left;
  List pieces;
  for (most = std::max<int64_t>(most, -1);; --most) {
    if (by_words) text = strip(heap, text, separator, from);
    if (most == 0 || text.empty()) break;
    size_t bytes = 0;
    if (by_words) {
      bytes = word_bytes(heap, text.view(), forwards);
    } else {
      const size_t at = forwards ? find(heap, text.view(), gap) : find_last(heap, text.view(), gap);
      if (at == Text::kNowhere) break;
      bytes = forwards ? at : text.size() - at - gap.size();
    }
    const size_t left_bytes = text.size() - bytes - gap.size();
    pieces.push(heap, text.substr(forwards ? 0 : text.size() - bytes, bytes));
    text = text.substr(forwards ? text.size() - left_bytes : 0, left_bytes);
  }
  if (!by_words || !text.empty()) pieces.push(heap, text);
  return forwards || pieces.empty() ? pieces : pieces.slice(pieces.size() - 1, -1, pieces.size());
}

Text replace(Heap& heap, const Text& text, const Text& old, const Text& fresh, int64_t most) {
  Text result;
  size_t done = 0;
  most = std::max<int64_t>(most, -1);
  for (size_t at = 0; most != 0; --most) {
    at = find(heap, text.view(), old.view(), at);
    if (at == Text::kNowhere) break;
    result.append(heap, text.substr(done, at - done));
    result.append(heap, fresh);
    done = at += old.size();
    if (old.empty()) at += at < text.size() ? first_character(text.view().substr(at)).bytes : 1;
  }
  result.append(heap, text.substr(done));
  return result;
}

List split_lines(Heap& heap, const Text& text, bool keeps_ends) {
  heap.spend(text.size() / 4);
  List lines;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.view().substr(at);
    const Character character = first_character(rest);
    const size_t end = at;
    at += rest.starts_with("\r\n") ? 2 : character.bytes;
    if (!ends_line(character.code)) continue;
    lines.push(heap, text.substr(start, (keeps_ends ? at : end) - start));
    start = at;
  }
  if (start < text.size()) lines.push(heap, text.substr(start));
  return lines;
}

Text recase(Heap& heap, const Text& text, Case wanted) {
  bool raises = wanted != Case::lower;
  return rewrite_characters(heap, text, [&](int32_t code) {
    if (code < 0) return std::string();
    const int32_t other = raises ? u_toupper(code) : u_tolower(code);
    if (wanted == Case::capitalized) raises = false;
    if (wanted == Case::python_title) raises = u_toupper(code) == u_tolower(code);
    if (wanted == Case::jinja_title)
      raises = is_space(code) || (code > 0 && code < 0x80 && std::strchr("-({[<", code) != nullptr);
    return other != code ? encode_character(other) : std::string();
  });
}

Text escape_html(Heap& heap, const Text& text) {
  if (text.is_safe()) return text;
  const auto escape = [](int32_t code) -> std::string {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return "";
    }
  };
  return rewrite_characters(heap, text, escape).as_safe();
}

}  // namespace thimble::jinja
