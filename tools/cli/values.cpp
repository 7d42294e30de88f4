#include "tools/cli/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "tools/cli/failure.h"

namespace thimble::cli {
namespace {

template <class Number>
std::optional<Number> number_from(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<uint64_t> unit_bytes(std::string_view spelling) {
  std::string unit(spelling);
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;

  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string suffix = unit.substr(1);
  const bool binary = suffix.empty() || suffix == "i" || suffix == "ib";
  if (power == std::string_view::npos || (!binary && suffix != "b")) return std::nullopt;
  uint64_t bytes = 1;
  for (size_t step = 0; step <= power; ++step) bytes *= binary ? 1024 : 1000;
  return bytes;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  return text;
}

uint64_t parse_count(std::string_view text, uint64_t least, uint64_t most) {
  const auto value = number_from<uint64_t>(trimmed(text));
  if (value && *value >= least && *value <= most) return *value;
  throw Failure(Exit::usage,
                fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
}

float parse_real(std::string_view text, float least, float most) {
  const auto value = number_from<float>(trimmed(text));
  if (value && *value >= least && *value <= most) return *value;
  throw Failure(Exit::usage, fmt::format("'{}' is not a number from {} to {}", text, least, most));
}

int32_t parse_choice(const std::string& typed, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, typed);
  if (found != choices.end()) return static_cast<int32_t>(found - choices.begin());
  throw Failure(Exit::usage, fmt::format("'{}' is not available; choose from {}", typed,
                                         fmt::join(choices, ", ")));
}

uint64_t parse_size(std::string_view text) {
  const auto refuse = [text](const char* why) {
    return Failure(Exit::usage, fmt::format("'{}' {}", text, why));
  };
  const std::string_view size = trimmed(text);
  const std::string_view digits = size.substr(0, size.find_first_not_of("-.0123456789"));
  const auto count = number_from<double>(digits);
  const auto unit = unit_bytes(trimmed(size.substr(digits.size())));
  if (!count || !unit) throw refuse("is not a size; write bytes, or 88MiB, 88M or '1.5 GB'");
  if (*unit == 1 && *count != std::floor(*count)) throw refuse("needs a unit, such as MiB");

  // Below this, a double holds every whole number.
  constexpr double kMostBytes = 0x1p53;
  const double bytes = std::round(*count * static_cast<double>(*unit));
  if (bytes < 1) throw refuse("is too small; a size is at least one byte");
  if (bytes >= kMostBytes) throw refuse("is too large a size");
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double count = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < kUnits.size(); ++unit) count /= 1024;
  return fmt::format("{:.1f} {}", count, kUnits[unit]);
}

}  // namespace thimble::cli
