// Files with whatever contents, and checksums that are right for them.
#pragma once

#include <string>

#include "tests/fuzz/choices.h"
#include "tests/support/flash.h"
#include "tests/support/tiny_model.h"

namespace thimble::testing {

// The original, with its first bytes replaced. Its header's sizes stay.
TinyModel forge_model(const TinyModel& original, Input start);

// The stream of docs/reference/snapshots.md, out of the latest snapshot and into its replacement.
std::string read_stream(Flash& flash);
void forge_stream(Flash& flash, Input stream);

// As if the latest snapshot had been saved with this model.
void forge_identity(Flash& flash, uint64_t model_identity);

// Takes these for the head and the frames of the first bank.
void forge_bank(Flash& flash, Input bytes);

}  // namespace thimble::testing
