// Merging: a slot that leaves gives its value to the survivor whose key is most like its own.
#pragma once

#include <cstdint>

#include "runtime/state/kv/head.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// The first `leaving` ranks index the archive's slots that are about to be removed. There is a rank
// for every slot of the archive, and the ties of all are overwritten.
void merge_leaving(const Head& head, uint64_t now, RankedSlot* ranks, uint32_t leaving);

}  // namespace thimble::kv
