#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <system_error>
#include <tuple>

#include "tools/host/pictures/formats.h"
#include "tools/host/values.h"

namespace thimble::pictures {
namespace {

namespace fs = std::filesystem;

// Formats that we cannot read are here too, so that the user hears of them.
constexpr std::array<std::string_view, 11> kExtensions = {
    ".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".avif", ".jxl"};

bool seems_a_picture(const fs::path& path) {
  if (std::ranges::count(kExtensions, host::lowered(path.extension())) > 0) return true;
  std::string head(kMostSignatureBytes, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return is_readable_format(head);
}

// Removes a character or a whole number from the front, and returns its rank. A number of any
// length ranks where the character '0' would: by its count of digits, and then by them.
std::tuple<uint8_t, size_t, std::string_view> take_piece(std::string_view& name) {
  std::string_view digits = name.substr(0, name.find_first_not_of("0123456789"));
  const int first = digits.empty() ? std::tolower(static_cast<uint8_t>(name.front())) : '0';
  name.remove_prefix(std::max<size_t>(digits.size(), 1));
  while (digits.starts_with('0')) digits.remove_prefix(1);
  return {static_cast<uint8_t>(first), digits.size(), digits};
}

}  // namespace

bool natural_less(std::string_view left, std::string_view right) {
  const bool tie_break = left < right;
  while (!left.empty() && !right.empty()) {
    const auto order = take_piece(left) <=> take_piece(right);
    if (std::is_neq(order)) return std::is_lt(order);
  }
  return left.empty() && right.empty() ? tie_break : left.empty();
}

std::vector<std::string> list_picture_names(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    std::error_code ignored;  // A broken link is no picture.
    if (!name.starts_with('.') && entry->is_regular_file(ignored) && seems_a_picture(*entry)) {
      names.push_back(std::move(name));
    }
  }
  if (error) throw host::system_failure("read", folder.native(), error.value());
  std::ranges::sort(names, natural_less);
  return names;
}

std::vector<fs::path> list_pictures(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const std::string& name : list_picture_names(folder)) paths.push_back(folder / name);
  return paths;
}

}  // namespace thimble::pictures
