#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// The result borrows the JSON's strings, and all of it has this origin.
Value from_json(Heap& heap, const nlohmann::ordered_json& json, Origin origin);

}  // namespace thimble::jinja
