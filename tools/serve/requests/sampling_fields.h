// The fields of a request that say how a reply's tokens are chosen, and where it ends.
#pragma once

#include <cstdint>

#include "tools/host/json.h"
#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// Changes the request's reply options, which hold the server's. Its schema is known by now.
void read_sampling_fields(const Json& body, uint32_t vocabulary, Request& request);

}  // namespace thimble::host::serve
