// Moving slots down the tiers: from the hot ring to the warm one, and on to the archive.
#pragma once

#include <cstdint>

#include "runtime/state/kv/budgets.h"
#include "runtime/state/kv/head.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// At each multiple of 32: moves the oldest page of each ring down a tier, and opens a hot page.
void age(const Head& head, const Pins& pins, uint64_t now, const HeadBudget& budget,
         RankedSlot* ranks);

// Its two moves. Slots of the pinned prefix go from the hot page to the pinned pages.
void archive_oldest_warm_page(const Head& head);
void cool_hot_page(const Head& head, const Pins& pins, uint64_t now);
void cool_into_warm_page(const Head& head, uint32_t first_slot);  // The rest of them.

// At each multiple of kHalfLifeTokens, so that neither scores nor ages overflow.
void rescale(const Head& head, uint64_t now);

}  // namespace thimble::kv
