#pragma once

#include "runtime/sampling/json_schema/conjunction.h"

namespace thimble::json_schema {

// Checks a subschema's keywords for form, and inserts their terms at `index`. Unknown keywords are
// ignored, as a validator ignores them.
void read_keywords(Document& document, Value subschema, Conjunction::Reading reading,
                   Conjunction& conjunction, uint32_t index);

}  // namespace thimble::json_schema
