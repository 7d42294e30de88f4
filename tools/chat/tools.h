// The tools that a chat offers, in the JSON of OpenAI's interface.
#pragma once

#include <cstdint>
#include <string>

#include "tools/host/json.h"

namespace thimble::host::chat {

struct ToolUse {
  enum class Choice : uint8_t { automatic, none, required };

  Json list = Json::array();  // From read_tool_list.
  Choice choice = Choice::automatic;
  std::string only;  // If a call is required: the tool that it must be of, or empty for any.
  bool parallel = true;

  bool may_call() const { return !list.empty() && choice != Choice::none; }
};

// Of a function under the key "function", or bare. Null if it has none.
const Json& name_of(const Json& tool);

// Takes null, or an array of functions: each under the key "function", or bare. Gives each as
// {"type": "function", "function": {name, description, parameters}}, which templates expect. Throws
// a Failure that names the entry at fault.
Json read_tool_list(const Json& given);

// Takes null, "auto", "none", "required", or a function as the list would have it. Call it once the
// list is read. Throws a Failure.
void read_tool_choice(const Json& given, ToolUse& use);

}  // namespace thimble::host::chat
