#pragma once

#include <cstdint>
#include <vector>

namespace thimble::convert {

// Tokenizer.character_ranges: which code points are letters, numbers and spaces.
std::vector<uint32_t> character_ranges();

}  // namespace thimble::convert
