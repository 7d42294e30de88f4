#include "tools/chat/tools.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

// transformers describes a function's result under the last.
constexpr std::array<std::string_view, 5> kKeys = {"name", "description", "parameters", "strict",
                                                   "return"};

const Json* function_in(const Json* tool) {
  const Json& inner = member(*tool, "function");
  return inner.is_null() ? tool : &inner;
}

Json read_tool(const Json& tool) {
  const Json& type = member(tool, "type");
  if (type.is_string() && type != "function")
    fail("its type is {}, and only a function can be called", to_text(type));
  const Json& given = *function_in(&tool);
  if (!name_of(tool).is_string())
    fail("{}", R"(it must be like {"type": "function", "function": {"name": "...", ...}})");

  Json function = Json::object();
  for (auto item = given.begin(); item != given.end(); ++item) {
    if (!item->is_null() && std::ranges::count(kKeys, item.key()) > 0) function[item.key()] = *item;
  }
  function.emplace("description", "");
  if (function["parameters"].empty())
    function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
  if (!function["description"].is_string()) fail("its description must be a string");
  if (!function["parameters"].is_object()) fail("its parameters must be a JSON Schema's object");
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace

const Json& name_of(const Json& tool) { return member(*function_in(&tool), "name"); }

Json read_tool_list(const Json& given) {
  if (!given.is_null() && !given.is_array()) fail("the tools must be an array of functions");
  if (given.size() > THIMBLE_MAX_TOOLS) fail("there may be at most {} tools", THIMBLE_MAX_TOOLS);
  Json list = Json::array();
  std::set<std::string_view> names;
  for (const Json& tool : given) {
    with_error_context(fmt::format("tools[{}]", list.size()), [&] {
      list.push_back(read_tool(tool));
      if (!names.insert(name_of(tool).get_ref<const std::string&>()).second)
        fail("an earlier tool has the same name");
    });
  }
  return list;
}

void read_tool_choice(const Json& given, ToolUse& use) {
  using enum ToolUse::Choice;
  const Json& name = name_of(given);
  if (given.is_null() || given == "auto") {
    use.choice = automatic;
  } else if (given == "none") {
    use.choice = none;
  } else if (given == "required") {
    if (use.list.empty()) fail("a call is required, but there are no tools");
    use.choice = required;
  } else if (name.is_string()) {
    const auto is_it = [&](const Json& tool) { return name_of(tool) == name; };
    if (std::ranges::none_of(use.list, is_it)) fail("no tool is named {}", to_text(name));
    use.choice = required;
    use.only = name.get<std::string>();
  } else {
    fail("{}", R"(the choice must be "auto", "none", "required" or )"
               R"({"type": "function", "function": {"name": "..."}})");
  }
}

}  // namespace thimble::host::chat
