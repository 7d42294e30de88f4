#pragma once

#include <algorithm>
#include <string_view>

namespace thimble {

// Unless it is optimized, string_view's own starts_with refers to a function that throws.
constexpr bool starts_with(std::string_view text, std::string_view prefix) {
  return std::string_view(text.data(), std::min(text.size(), prefix.size())) == prefix;
}

}  // namespace thimble
