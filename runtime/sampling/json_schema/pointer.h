#pragma once

#include "runtime/sampling/json_schema/value.h"

namespace thimble::json_schema {

// What a JSON Pointer (RFC 6901) such as #/$defs/Point names, or nothing. The fragment runs from
// the `#` to its string's closing quote. This adds the bytes that it searched to `searched_bytes`.
Value follow_pointer(Value root, std::string_view fragment, uint32_t& searched_bytes);

}  // namespace thimble::json_schema
