#include "tools/host/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "tools/host/failure.h"

namespace thimble::host {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lowered(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

std::string replace_all(std::string text, std::string_view old_part, std::string_view new_part) {
  for (size_t at = 0; (at = text.find(old_part, at)) != text.npos; at += new_part.size())
    text.replace(at, old_part.size(), new_part);
  return text;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '.' &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

void refuse_empty(std::string_view text, std::string_view subject) {
  if (text.empty()) fail(Exit::usage, "{} is empty", subject);
}

uint64_t parse_count(std::string_view text, uint64_t least, uint64_t most) {
  const auto value = number_from<uint64_t>(trimmed(text));
  if (value && *value >= least && *value <= most) return *value;
  fail(Exit::usage, "'{}' is not a whole number from {} to {}", text, least, most);
}

float parse_real(std::string_view text, float least, float most) {
  const auto value = number_from<float>(trimmed(text));
  if (value && *value >= least && *value <= most) return *value;
  fail(Exit::usage, "'{}' is not a number from {} to {}", text, least, most);
}

int32_t parse_choice(const std::string& given, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, given);
  if (found != choices.end()) return static_cast<int32_t>(found - choices.begin());
  fail(Exit::usage, "'{}' is not available; choose from {}", given, fmt::join(choices, ", "));
}

}  // namespace thimble::host
