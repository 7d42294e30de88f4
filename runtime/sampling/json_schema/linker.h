#pragma once

#include "runtime/sampling/json_schema/document.h"

namespace thimble::json_schema {

// Works out what depends on other nodes. Afterwards a node's alternatives are all that it can
// reach, it has their literals too, and its depths say what can be finished.
void link(Document& document);

}  // namespace thimble::json_schema
