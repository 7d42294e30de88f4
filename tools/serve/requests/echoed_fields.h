// A response of /v1/responses repeats the settings that it was made with.
#pragma once

#include <cstdint>
#include <string>

#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// As the members of a JSON object, in ASCII and with no braces. `effort` may be empty, and
// `held_bytes` is what the request holds already.
std::string echo_fields(const Json& body, const std::string& effort, Request& request,
                        uint64_t held_bytes);

}  // namespace thimble::host::serve
