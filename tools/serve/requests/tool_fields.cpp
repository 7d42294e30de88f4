#include "tools/serve/requests/tool_fields.h"

#include <algorithm>
#include <set>
#include <string>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

constexpr const char* kChoiceName = "tool_choice";

// Leaves only the tools that the choice lists, and returns how one of them is to be chosen.
const Json& keep_allowed(const Json& choice, Json& tools) {
  const Json& rule = choice.contains("allowed_tools") ? member(choice, "allowed_tools") : choice;
  const Json& mode = member(rule, "mode");
  const Json& listed = member(rule, "tools");
  if ((mode != "auto" && mode != "required") || !listed.is_array())
    refuse(kChoiceName, "must give allowed_tools a mode of auto or required, and a list of tools");
  std::set<std::string> allowed;
  for (const Json& tool : listed) allowed.insert(to_text(chat::name_of(tool)));
  std::erase_if(tools.get_ref<Json::array_t&>(),
                [&](const Json& tool) { return !allowed.contains(to_text(chat::name_of(tool))); });
  if (tools.size() < allowed.size()) refuse(kChoiceName, "allows a tool that is not in tools");
  return mode;
}

}  // namespace

chat::ToolUse read_tool_fields(const Json& body) {
  chat::ToolUse use;
  use.list = blaming("tools", [&] { return chat::read_tool_list(member(body, "tools")); });
  const Json& given = member(body, kChoiceName);
  const Json& choice =
      member(given, "type") == "allowed_tools" ? keep_allowed(given, use.list) : given;
  blaming(kChoiceName, [&] { chat::read_tool_choice(choice, use); });
  read_flag(body, "parallel_tool_calls", use.parallel);
  return use;
}

}  // namespace thimble::host::serve
