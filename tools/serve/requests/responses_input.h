// The `instructions` and `input` of /v1/responses, as a chat's messages.
#pragma once

#include <cstdint>

#include "tools/host/json.h"

namespace thimble::host::serve {

// The most that take_messages() allocates.
uint64_t translation_bytes(const Json& body);

// Moves the input's texts and pictures out of the body. Throws an ApiError that names the item at
// fault.
Json take_messages(Json& body);

}  // namespace thimble::host::serve
