// Reports of what a cache holds.
#pragma once

#include <cstdint>

#include "runtime/cache/cache.h"
#include "thimble/thimble.h"

namespace thimble::cache {

thimble_cache_stats count_heads(const Cache& cache, uint32_t first_head, uint32_t heads);

// Oldest first.
void list_slots(const Cache& cache, uint32_t head_index, RankedSlot* ranks,
                void (*visit)(void* context, const thimble_slot* slot), void* context);

}  // namespace thimble::cache
