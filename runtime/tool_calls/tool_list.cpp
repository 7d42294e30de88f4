#include "runtime/tool_calls/tool_list.h"

#include <algorithm>

#include "runtime/tool_calls/syntax.h"

namespace thimble::tool_calls {
namespace {

using json_schema::Children;
using json_schema::string_is;
using json_schema::type_of;
using json_schema::Value;

Value member_of(Value object, std::string_view name) {
  const Value value = json_schema::member_named(object, name);
  return value == "null" ? Value() : value;
}

Status check_tool(Value entry, const ListedTool& tool, Fault& fault) {
  const auto is_amiss = [&](Value value, json_schema::Type type) {
    fault.part = value;
    return !value.empty() && type_of(value) != type;
  };
  if (is_amiss(entry, json_schema::kObject))
    return {Code::invalid_argument, "a tool is not an object"};
  if (is_amiss(tool.type, json_schema::kString) ||
      (!tool.type.empty() && !string_is(tool.type, "function")))
    return {Code::unsupported, "a tool's type is not function"};
  if (is_amiss(tool.name, json_schema::kString) || tool.name.size() <= 2)
    return {Code::invalid_argument, "a tool has no name"};
  fault.tool = tool.bare_name();
  if (fault.tool.size() > THIMBLE_MAX_TOOL_NAME_BYTES)
    return {Code::limit, "a tool's name is too long", fault.tool.size(),
            THIMBLE_MAX_TOOL_NAME_BYTES};
  if (!std::ranges::all_of(fault.tool, is_name_byte))
    return {Code::invalid_argument, "a tool's name may have only a-z, A-Z, 0-9 and any of _-.:/"};
  if (is_amiss(tool.description, json_schema::kString))
    return {Code::invalid_argument, "a tool's description is not a string"};
  if (is_amiss(tool.parameters, json_schema::kObject))
    return {Code::invalid_argument, "a tool's parameters are not an object"};
  if (is_amiss(tool.strict, json_schema::kBoolean))
    return {Code::invalid_argument, "a tool's strict is neither true nor false"};
  return {};
}

}  // namespace

ListedTool::ListedTool(Value entry) : type(member_of(entry, "type")) {
  const Value wrapped = member_of(entry, "function");
  const Value function = wrapped.empty() ? entry : wrapped;
  name = member_of(function, "name");
  description = member_of(function, "description");
  parameters = member_of(function, "parameters");
  strict = member_of(function, "strict");
}

Result<Value> check_list(std::string_view text, Fault& fault) {
  if (text.size() > THIMBLE_MAX_SCHEMA_TEXT_BYTES)
    return Status{Code::limit, "the list of tools is too long", text.size(),
                  THIMBLE_MAX_SCHEMA_TEXT_BYTES};
  const Result<Value> list = json_schema::parse(text, fault.part);
  if (list.status().code == Code::limit) return list;
  if (!list.ok() || type_of(*list) != json_schema::kArray)
    return Status{Code::invalid_argument, "the list of tools is not a JSON array"};
  uint32_t count = 0;
  for (Children entries(*list); entries.next(); ++count) {
    THIMBLE_TRY(check_tool(entries.value(), ListedTool(entries.value()), fault));
    fault = {};
  }
  if (count == 0) return Status{Code::invalid_argument, "the list of tools is empty"};
  if (count > THIMBLE_MAX_TOOLS)
    return Status{Code::limit, "there are too many tools", count, THIMBLE_MAX_TOOLS};
  return list;
}

}  // namespace thimble::tool_calls
