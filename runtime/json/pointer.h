#pragma once

#include "runtime/json/value.h"

namespace thimble::json {

// What a `$ref` such as "#/$defs/Point" names: a JSON Pointer (RFC 6901) in a URI's fragment.
Result<Value> follow_pointer(Value root, Value reference);

}  // namespace thimble::json
