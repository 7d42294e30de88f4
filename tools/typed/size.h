#pragma once

#include <cstdint>
#include <string_view>

namespace thimble::typed {

// At least one byte. K, M, G and KiB, MiB, GiB are powers of 1,024; kB, MB, GB of 1,000.
// Throws std::invalid_argument, with one line for the user.
uint64_t parse_size(std::string_view text);

}  // namespace thimble::typed
