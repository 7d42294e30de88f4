#include "tools/cli/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "tools/cli/failure.h"
#include "tools/typed/size.h"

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

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

void refuse_empty(std::string_view text, std::string_view subject) {
  if (text.empty()) throw Failure(Exit::usage, fmt::format("{} is empty", subject));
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
  try {
    return typed::parse_size(text);
  } catch (const std::invalid_argument& refusal) {
    throw Failure(Exit::usage, refusal.what());
  }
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
