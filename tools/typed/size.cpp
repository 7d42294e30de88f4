#include "tools/typed/size.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>

namespace thimble::typed {
namespace {

// In small letters, and with a plain space for each mark that only ever separates.
std::string simplified(std::string_view typed) {
  std::string text(typed);
  for (const std::string_view gap : {"\t", "_", "'", "\u00A0", "\u2009", "\u202F"}) {
    for (size_t at = 0; (at = text.find(gap, at)) != text.npos;) text.replace(at, gap.size(), " ");
  }
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

std::optional<uint64_t> unit_bytes(std::string unit) {
  if (unit.ends_with("bytes")) unit.pop_back();
  if (unit.empty() || unit == "b" || unit == "byte") return 1;
  constexpr auto kNames = std::to_array<std::array<const char*, 2>>(
      {{"kibi", "kilo"}, {"mebi", "mega"}, {"gibi", "giga"}, {"tebi", "tera"}});
  uint64_t binary = 1;
  uint64_t decimal = 1;
  for (const auto& [binary_name, decimal_name] : kNames) {
    binary *= 1024;
    decimal *= 1000;
    const std::string letter(1, *binary_name);
    for (const std::string& name :
         {letter, letter + "i", letter + "ib", binary_name + std::string("byte")}) {
      if (unit == name) return binary;
    }
    if (unit == letter + "b" || unit == letter + "byte" ||
        unit == decimal_name + std::string("byte"))
      return decimal;
  }
  return std::nullopt;
}

// Whether `mark` cuts the number's whole part into thousands, as in 1,048,576.
bool groups_thousands(std::string_view number, char mark) {
  if (mark != '.') number = number.substr(0, number.find_first_of(mark == ',' ? "." : ".,"));
  const size_t first = number.find(mark);
  if (first == 0 || first > 3 || number[0] == '0' || (number.size() - first) % 4 != 0) return false;
  for (size_t at = first; at < number.size(); ++at) {
    if ((number[at] == mark) != ((at - first) % 4 == 0)) return false;
  }
  return true;
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  const auto refusal = [text](const char* why) {
    return std::invalid_argument("'" + std::string(text) + "' " + why);
  };
  const std::string size = simplified(text);
  std::string number = size.substr(0, size.find_last_of(".0123456789") + 1);
  const std::optional<uint64_t> unit = unit_bytes(simplified(size.substr(number.size())));

  if (groups_thousands(number, ' ')) std::erase(number, ' ');
  if (groups_thousands(number, '.') && std::ranges::count(number, '.') > 1) std::erase(number, '.');
  if (groups_thousands(number, ',')) {
    if (unit > 1U && number.size() <= 7 && number.find('.') == number.npos) {
      throw refusal(
          "may have a decimal comma or a thousands comma; write it with a point, or none");
    }
    std::erase(number, ',');
  }
  std::ranges::replace(number, ',', '.');

  double count = 0;
  const char* end = number.data() + number.size();
  if (std::from_chars(number.data(), end, count) != std::from_chars_result{end, {}} || !unit) {
    throw refusal("is not a size; write bytes, or 88MiB, 88M or '1.5 GB'");
  }
  if (*unit == 1 && (count != std::floor(count) || groups_thousands(number, '.'))) {
    throw refusal("needs a unit, such as MiB, or no point");
  }

  // Below this, a double holds every whole number.
  constexpr double kMostBytes = 0x1p53;
  const double bytes = std::round(count * static_cast<double>(*unit));
  if (bytes < 1) throw refusal("is too small; a size is at least one byte");
  if (bytes >= kMostBytes) throw refusal("is too large a size");
  return static_cast<uint64_t>(bytes);
}

}  // namespace thimble::typed
