// The prompts of /v1/completions: texts or token ids, one or a list.
#pragma once

#include <cstdint>

#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// `held_bytes` is what the request holds already. Returns what the prompts take from then on.
uint64_t read_raw_prompts(const Json& body, const char* schema_name, const Options& options,
                          const Model& model, Request& request, uint64_t held_bytes);

}  // namespace thimble::host::serve
