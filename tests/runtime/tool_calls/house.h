// What the schemas of kHouseTools say, written again with no grammar.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/runtime/tool_calls/replies.h"

namespace thimble::testing {

inline bool is_short_string(const nlohmann::json& value, int64_t most_characters) {
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return value.is_string() &&
         std::ranges::count_if(value.get<std::string>(), starts_character) <= most_characters;
}

inline bool fits_house(const std::string& name, const nlohmann::json& value) {
  if (name == "set.room")
    return value == "hall" || value == "a<b" || value == "it's\n\"x\"" || value == "é";
  if (name == "set.level") return value.is_number_integer() && value >= -5 && value <= 100;
  if (name == "set.on") return value.is_boolean();
  if (name == "set.note.text") return is_short_string(value, 6);
  if (name == "set.note.tag")
    return is_short_string(value, 5) || value.is_null() || value.is_number_integer();
  return name == "set.note.at" && value.is_array() && value.size() <= 2 &&
         std::all_of(value.begin(), value.end(), [](const nlohmann::json& item) {
           return item.is_object() && item.size() == 1 && item.contains("k") &&
                  (item["k"].is_boolean() || is_short_string(item["k"], 2));
         });
}

inline bool fits_house(const Call& call) {
  const auto arguments = nlohmann::json::parse(call.arguments, nullptr, false);
  if (!arguments.is_object() || (call.name == "set") != arguments.contains("room")) return false;
  for (const auto& member : arguments.items()) {
    if (!fits_house(call.name + "." + member.key(), member.value())) return false;
  }
  return call.name == "set" || call.name == "set.note" || call.name == "stop";
}

}  // namespace thimble::testing
