// Sharing system prompts.
//
// The first session to compute one leaves a copy of its state at the prompt's end, and others
// start from that, to the bit. They share at once the pinned pages that are full. The prompt's last
// slots are then still in each session's hot ring; when they have settled into pinned pages too,
// each session trades its own for the first one's.
#pragma once

#include <cstdint>

#include "runtime/store/catalog.h"

namespace thimble::store {

bool start_from_prefix(Catalog& catalog, Stream& stream, uint64_t key);

// Does what has come due of the session's claim. `uncommitted` is the room that no open session's
// quota covers.
void advance_claim(Catalog& catalog, Stream& stream, kv::Capacity uncommitted);

}  // namespace thimble::store
