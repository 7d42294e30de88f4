// The fields of a request that offer tools.
#pragma once

#include "tools/chat/tools.h"
#include "tools/host/json.h"

namespace thimble::host::serve {

chat::ToolUse read_tool_fields(const Json& body);

}  // namespace thimble::host::serve
