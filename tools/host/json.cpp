#include "tools/host/json.h"

#include <algorithm>
#include <vector>

#include "tools/host/console.h"
#include "tools/host/failure.h"

namespace thimble::host {

std::string find_excess(std::string_view text, const JsonLimits& limits) {
  const auto more_than = [](uint32_t most, const char* what) {
    return fmt::format("more than {} {}", most, what);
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

template <class Value>
Value parse_json(std::string_view text, std::string_view name) {
  try {
    return Value::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) fail("{} is cut off, so it is not JSON", name);
    const std::string_view rest = text.substr(std::max<size_t>(error.byte, 1) - 1);
    if (rest.starts_with("Infinity") || rest.starts_with("NaN"))
      fail("{} holds Infinity or NaN, which JSON does not allow; give that key a number, or null",
           name);
    fail("{} is not valid JSON at byte {}", name, error.byte);
  } catch (const Json::out_of_range&) {
    fail("{} holds a number that is too large", name);
  }
}

template Json parse_json(std::string_view, std::string_view);
template nlohmann::json parse_json(std::string_view, std::string_view);

uint64_t least_text_bytes(const Json& value) {
  if (value.is_string()) return 1 + value.get_ref<const std::string&>().size();
  uint64_t bytes = 1;
  for (auto item = value.begin(); value.is_structured() && item != value.end(); ++item)
    bytes += (value.is_object() ? item.key().size() : 0) + least_text_bytes(*item);
  return bytes;
}

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string to_ascii(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

void print_json(const Json& value) { print(to_ascii(value) + '\n'); }

}  // namespace thimble::host
