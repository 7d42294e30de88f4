#include "tools/chat/jinja/json_values.h"

#include <nlohmann/json.hpp>

namespace thimble::jinja {

Value from_json(Heap& heap, const nlohmann::ordered_json& json, Origin origin) {
  const Heap::Level level(heap);
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), origin);
  if (json.is_array()) {
    List list;
    list.reserve(heap, json.size());
    for (const auto& item : json) list.push(heap, from_json(heap, item, origin));
    return Value(list).from(origin);
  }
  if (json.is_object()) {
    Dict* dict = Dict::make(heap, json.size());
    for (auto member = json.begin(); member != json.end(); ++member)
      dict->add(heap, Text(member.key(), origin), from_json(heap, *member, origin));
    return Value(dict).from(origin);
  }
  if (json.is_boolean()) return Value(json.get<bool>()).from(origin);
  if (!json.is_number()) return Value::none().from(origin);
  const bool whole = json.is_number_unsigned() ? json.get<uint64_t>() <= uint64_t{INT64_MAX}
                                               : json.is_number_integer();
  return (whole ? Value(json.get<int64_t>()) : Value(json.get<double>())).from(origin);
}

}  // namespace thimble::jinja
