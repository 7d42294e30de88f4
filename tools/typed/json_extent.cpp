#include "tools/typed/json_extent.h"

#include <vector>

namespace thimble::typed {

std::string find_excess(std::string_view text, const JsonLimits& limits) {
  const auto more_than = [](uint32_t most, const char* what) {
    return "more than " + std::to_string(most) + " " + what;
  };
  struct Level {
    bool is_object = false;
    uint32_t members = 0;
  };
  std::vector<Level> open(1);
  uint32_t values = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') quoted = !quoted;
    if (byte == '\\') ++at;
    if (quoted) continue;
    if ((byte == ']' || byte == '}') && open.size() > 1) open.pop_back();
    if (byte == '[' || byte == '{') {
      if (open.size() > limits.nesting) return more_than(limits.nesting, "levels of nesting");
      open.push_back({byte == '{'});
    } else if (byte != ',') {
      continue;
    }
    if (++values > limits.values) return more_than(limits.values, "values");
    if (open.back().is_object && ++open.back().members > limits.members)
      return more_than(limits.members, "members in one object");
  }
  return "";
}

}  // namespace thimble::typed
