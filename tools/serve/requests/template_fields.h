// The fields of a request that bear on the chat template. Each is honoured, or refused by name.
#pragma once

#include <string>

#include "tools/chat/conversation.h"
#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

struct TemplateFields {
  Json arguments;
  chat::Ending ending = chat::Ending::reply_opening;
  bool shows_special_tokens = false;
  std::string effort;  // The level of reasoning that is in force, if a field bore on it.
};

TemplateFields read_template_fields(const Json& body, Endpoint endpoint, const Options& options);

bool shows_special_tokens(const Json& body, const Options& options);

}  // namespace thimble::host::serve
