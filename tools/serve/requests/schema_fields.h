// The fields of a request that hold its reply to a JSON Schema. Each server has its own for that.
#pragma once

#include <cstdint>

#include "tools/host/json.h"
#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// Gives the request its schema, or the server's own if it says nothing. `held_bytes` is what it
// holds already. Returns the name of the field to blame for the schema.
const char* read_schema_fields(const Json& body, const ModelOptions& model, Request& request,
                               uint64_t held_bytes);

// Compiles the request's schema and tools into its reply's style.
// Returns what they take from then on.
uint64_t compile_constraint(const chat::ToolUse& tools, const char* schema_name,
                            const Options& options, Request& request, uint64_t held_bytes);

}  // namespace thimble::host::serve
