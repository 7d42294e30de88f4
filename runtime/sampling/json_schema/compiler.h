#pragma once

#include <cstdint>
#include <string_view>

#include "platform/status.h"
#include "runtime/sampling/json_schema/builder.h"

namespace thimble::json_schema {

struct Options {
  bool lenient = false;    // What cannot be enforced is ignored, not refused.
  bool any_order = false;  // Of an object's properties.
  // That the whole value may have. If it is to be an object, it has no names that the schema does
  // not provide for, even where the schema lists none.
  uint8_t types = kAnyType;
};

// Compiles a JSON Schema into a grammar that may have others, and returns its root. The text is not
// needed afterwards. If it fails, `fault` is the part of the text at fault, or empty.
Result<NodeId> add_schema(Builder& builder, std::string_view text, const Options& options,
                          std::string_view& fault);

}  // namespace thimble::json_schema
