// What the cache holds, by layer and tier.
#pragma once

#include <array>

#include "tools/cli/json.h"
#include "tools/cli/model.h"

namespace thimble::cli {

// In the order of thimble_tier.
constexpr std::array<const char*, THIMBLE_TIER_COUNT> kTierNames = {"pinned", "archive", "warm",
                                                                    "hot"};

Json cache_json(const Model& model);

// A table on standard error.
void note_cache_table(const Model& model);

}  // namespace thimble::cli
