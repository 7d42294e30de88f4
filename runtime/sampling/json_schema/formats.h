#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/port.h"
#include "runtime/sampling/json_schema/value.h"

namespace thimble::json_schema {

struct Format {
  std::string_view name;
  std::string_view expression;  // In which a letter after `~` stands for a common part.
  uint32_t most_characters = UINT32_MAX;
};

// Null unless the value is the name of one that is enforced. A lenient one takes all that is
// usually meant by the name, though some readers would not.
const Format* find_format(Value name, bool lenient);

// What a `~` and this letter stand for. It may have others, and so on to this depth.
constexpr size_t kMaxPartDepth = 5;
std::string_view format_part(char letter);

// Calls put(char) for each character of the whole expression.
template <class Put>
void spell_format(const Format& format, const Put& put) {
  std::array<std::string_view, kMaxPartDepth> open = {format.expression};
  for (size_t depth = 1; depth > 0;) {
    std::string_view& rest = open[depth - 1];
    if (rest.empty()) {
      --depth;
    } else if (rest.front() == '~') {
      THIMBLE_ASSERT(depth < kMaxPartDepth);
      open[depth++] = format_part(rest[1]);
      rest.remove_prefix(2);
    } else {
      put(rest.front());
      rest.remove_prefix(1);
    }
  }
}

}  // namespace thimble::json_schema
