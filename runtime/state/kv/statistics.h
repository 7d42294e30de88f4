// Reports of what a cache holds.
#pragma once

#include <cstdint>

#include "runtime/state/kv/cache.h"
#include "thimble/thimble.h"

namespace thimble::kv {

thimble_cache_stats count_heads(const Cache& cache, uint32_t first_head, uint32_t heads);

// Takes a cache of rings into the tiered cache's sums. The mean stays that of the tiers.
void add_rings(const Cache& rings, thimble_cache_stats& stats);

// Adds the slots at these positions to a count for each kind.
void count_kinds(const Cache& cache, uint32_t first_head, uint32_t heads, Range positions,
                 uint64_t* kind_slots);

// Oldest first. Their frames are left for the caller to fill in.
void list_slots(const Cache& cache, uint32_t head_index, RankedSlot* ranks,
                void (*visit)(void* context, thimble_slot& slot), void* context);

}  // namespace thimble::kv
