// What a chat template does about tools, which is found by rendering samples.
#pragma once

#include <cstdint>

#include "tools/chat/call_syntax.h"
#include "tools/chat/template.h"

namespace thimble::host::chat {

// The defaults leave nothing to the template: that is the plain prompt.
struct ToolFormat {
  enum class Listing : uint8_t {
    plain_prompt,
    tools_variable,
    xml_tools_variable,  // SmolLM3's first template.
    system_key,          // Phi-4-mini reads JSON text from the system message's `tools`.
  };

  CallSyntax syntax = CallSyntax::plain();
  Listing listing = Listing::plain_prompt;
  bool template_writes_calls = false;
  bool template_writes_results = false;
};

// A template that shows no tools, or whose calls the library cannot hold, gets the plain prompt.
ToolFormat find_tool_format(const Template& source, std::string_view source_text);

}  // namespace thimble::host::chat
