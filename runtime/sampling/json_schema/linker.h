#pragma once

#include "runtime/sampling/json_schema/builder.h"

namespace thimble::json_schema {

// Works out what depends on other nodes. Afterwards a node's alternatives are all that it can
// reach, it has their literals too, and its depths say what can be finished.
Status link(Builder& builder, NodeId root);

}  // namespace thimble::json_schema
