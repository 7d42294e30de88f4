// The fields of OpenAI's, llama.cpp's, vLLM's and Ollama's servers that this one cannot honour. To
// ignore one would give the client something other than what it asked for.
#pragma once

#include "tools/host/json.h"
#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// Throws an ApiError that names the first such field, unless its value asks for nothing.
void refuse_unsupported(const Json& body, Endpoint endpoint);

// The same for the keys of one of a chat's messages.
void refuse_unsupported_keys(const Json& message);

}  // namespace thimble::host::serve
