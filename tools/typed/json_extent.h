#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace thimble::typed {

// What bounds a JSON parser's memory, and the recursion and time of what is done with its result.
struct JsonLimits {
  uint32_t nesting;
  uint32_t values;
  uint32_t members = UINT32_MAX;  // Of one object. Where order is kept, they take quadratic time.
};

// Empty if the text keeps to them, or else words such as "more than 64 levels of nesting". It does
// not parse, so it serves to refuse a text before that starts.
std::string find_excess(std::string_view text, const JsonLimits& limits);

}  // namespace thimble::typed
