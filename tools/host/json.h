// JSON is nlohmann's. These are what every program needs around it.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace thimble::host {

// It keeps its members in order, as a report and a schema must. A lookup takes linear time, so a
// large object needs nlohmann::json, which the templates here take too.
using Json = nlohmann::ordered_json;

// What bounds a parser's memory, and the recursion and time of what is done with its result.
struct JsonLimits {
  uint32_t nesting;
  uint32_t values;
  uint32_t members = UINT32_MAX;  // Of one object.
};

// Empty if the text keeps to them, or else words such as "more than 64 levels of nesting". It does
// not parse, so it serves to refuse a text before that starts.
std::string find_excess(std::string_view text, const JsonLimits& limits);

// Throws a Failure that calls the text by this name.
template <class Value = Json>
Value parse_json(std::string_view text, std::string_view name);

// Null if the value is no object, or lacks the key.
template <class Value>
const Value& member(const Value& value, std::string_view key) {
  static const Value absent;
  const auto found = value.find(key);
  return found == value.end() ? absent : *found;
}

// No more than the text that the value would be written as.
uint64_t least_text_bytes(const Json& value);

inline Json or_null(const char* text) { return text != nullptr ? Json(text) : Json(); }

// On one line. Bytes that are not UTF-8 are replaced, and a number that is not finite is null.
std::string to_text(const Json& value);
std::string to_ascii(const Json& value);

// For --json: one line of ASCII on standard output.
void print_json(const Json& value);

}  // namespace thimble::host
