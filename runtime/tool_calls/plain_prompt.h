// Telling a model of its tools, and of their results, with no template.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/value.h"
#include "runtime/tool_calls/syntax.h"

namespace thimble::tool_calls {

// These write as much as fits, and return the whole text's length.
size_t write_tools_prompt(json_schema::Value checked_list, const Syntax& syntax,
                          std::span<char> out);
size_t write_tool_result(std::string_view result, std::span<char> out);

}  // namespace thimble::tool_calls
