// The fields of a request that bear on the chat template. Each is honoured, or refused by name.
#pragma once

#include "tools/chat/conversation.h"
#include "tools/serve/requests/options.h"

namespace thimble::host::serve {

struct TemplateFields {
  Json arguments;
  chat::Ending ending = chat::Ending::reply_opening;
  bool shows_special_tokens = false;
};

TemplateFields read_template_fields(const Json& body, const Options& options);

// For a prompt of raw text, to which no template applies.
void refuse_template_fields(const Json& body);
bool shows_special_tokens(const Json& body, const Options& options);

}  // namespace thimble::host::serve
