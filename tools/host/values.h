// Words and numbers as people type them. A parser throws a usage Failure.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace thimble::host {

std::string_view trimmed(std::string_view text);
std::string lowered(std::string text);
std::string replace_all(std::string text, std::string_view old_part, std::string_view new_part);

// Safe as one part of a path or of a URL.
bool is_plain_name(std::string_view name);

template <class T>
std::string_view bytes_of(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

// Nothing unless the whole text is a number that fits.
template <class Number>
std::optional<Number> number_from(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

// For example "the text is empty".
void refuse_empty(std::string_view text, std::string_view subject);

// Both ends of a range are allowed.
uint64_t parse_count(std::string_view text, uint64_t least, uint64_t most);
float parse_real(std::string_view text, float least, float most);

// Returns its index.
int32_t parse_choice(const std::string& given, const std::vector<std::string>& choices);

}  // namespace thimble::host
