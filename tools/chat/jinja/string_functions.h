// What Python does with strings. Each byte of a result keeps the origin of the one it stands for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// A byte that is not UTF-8 is a character of its own, with a negative code.
struct Character {
  int32_t code;
  size_t bytes;
};
Character first_character(std::string_view text);
Character last_character(std::string_view text);
std::string encode_character(uint32_t code);

bool is_space(int32_t code);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

size_t count_characters(Heap& heap, std::string_view text);
// Where a slice's bound falls: counted from the end if it is negative, and kept within the text.
size_t offset_of_character(Heap& heap, std::string_view text, int64_t index);
List characters_of(Heap& heap, const Text& text);

size_t find(Heap& heap, std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(Heap& heap, std::string_view text, std::string_view part);

// In these three, an absent value stands for white space, and a negative count for no limit.
enum class Ends : uint8_t { left, right, both };
Text strip(Heap& heap, Text text, const Value& characters, Ends ends = Ends::both);
List split(Heap& heap, Text text, const Value& separator, int64_t most, Ends from = Ends::left);
Text replace(Heap& heap, const Text& text, const Text& old, const Text& fresh, int64_t most);

List split_lines(Heap& heap, const Text& text, bool keeps_ends);

// Python's title() starts a word after any character with no case, and Jinja's only after a space,
// a hyphen or a bracket.
enum class Case : uint8_t { lower, upper, capitalized, python_title, jinja_title };
Text recase(Heap& heap, const Text& text, Case wanted);

Text escape_html(Heap& heap, const Text& text);

// `rewrite(code)` gives what stands for a character, or nothing to keep it.
Text rewrite_characters(Heap& heap, const Text& text, const auto& rewrite) {
  Text result;
  size_t kept = 0;
  heap.spend(text.size() / 2);
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.view().substr(at));
    const std::string other = rewrite(character.code);
    if (!other.empty()) {
      result.append(heap, text.substr(kept, at - kept));
      result.append(heap, other, text.origin_at(at));
      kept = at + character.bytes;
    }
    at += character.bytes;
  }
  result.append(heap, text.substr(kept));
  return result;
}

}  // namespace thimble::jinja
