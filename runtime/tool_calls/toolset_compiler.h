#pragma once

#include <cstdint>
#include <span>

#include "platform/status.h"
#include "runtime/tool_calls/syntax.h"
#include "runtime/tool_calls/tool_list.h"

namespace thimble::tool_calls {

struct ToolsetSize {
  uint32_t bytes = 0;
  uint32_t peak_bytes = 0;  // While it was compiled.
};

// Writes a Toolset at the start of the memory. The syntax is the tools' own.
Result<ToolsetSize> compile_toolset(const thimble_tools& tools, const Syntax& syntax,
                                    std::span<uint8_t> memory, Fault& fault);

// The size of the Toolset that starts the memory, which need not be aligned.
Result<uint32_t> verify_toolset(std::span<const uint8_t> memory);

}  // namespace thimble::tool_calls
