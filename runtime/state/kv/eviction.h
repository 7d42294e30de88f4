// Keeping a head's archive within its budget.
#pragma once

#include <cstdint>

#include "runtime/state/kv/budgets.h"
#include "runtime/state/kv/head.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// Shrinks the archive to its budget and its window. `ranks` has room for every slot.
void trim(const Head& head, uint64_t now, const HeadBudget& budget, RankedSlot* ranks);

// Evicts by the rule, and requantizes the oldest pages' values to INT4. Unless it merges, `ranks`
// needs room only for those that leave.
void shrink_archive(const Head& head, uint64_t now, const HeadBudget& budget, RankedSlot* ranks,
                    uint64_t first_kept = 0, bool merges = false);

}  // namespace thimble::kv
