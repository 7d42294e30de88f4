// A chat's prompt: from its messages, its tools and the fields for its template.
#pragma once

#include <cstdint>
#include <string>

#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

struct ChatFields {
  const Json& body;
  const Json& messages;
  // The fields to blame.
  const char* messages_name;
  const char* schema_name;
};

struct ChatPrompt {
  uint64_t kept_bytes;  // What it takes once the body has gone.
  std::string effort;   // The level of reasoning that is in force, if a field bore on it.
};

// Leaves the prompt in the request. `held_bytes` is what that holds already.
ChatPrompt read_chat_prompt(const ChatFields& given, const Options& options, const Model& model,
                            Request& request, uint64_t held_bytes);

}  // namespace thimble::host::serve
