#pragma once

#include <cstdint>
#include <vector>

#include "format/text_generated.h"

namespace thimble::convert {

// Tokenizer.character_ranges: which code points are letters, numbers and spaces.
std::vector<uint32_t> character_ranges(schema::SplitRule rule);

}  // namespace thimble::convert
