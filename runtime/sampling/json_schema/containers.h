// Compiling the arrays and objects that a conjunction allows. It must be flat.
#pragma once

#include "runtime/sampling/json_schema/conjunction.h"

namespace thimble::json_schema {

// These need every choice to be settled.
void add_arrays(Document& document, const Conjunction& conjunction, Bounds items, Node& node);
void add_objects(Document& document, const Conjunction& conjunction, Bounds count, Node& node);

// Adds the terms for the value of an object's member. If the name is the very one in a
// `properties`, that term's index saves a search.
constexpr uint16_t kUnlisted = UINT16_MAX;
void add_member_terms(Document& document, const Conjunction& object, Value name,
                      Conjunction& member, uint32_t listed_by = kUnlisted);

}  // namespace thimble::json_schema
