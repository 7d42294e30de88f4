#pragma once

#include <cstddef>
#include <cstdint>

namespace thimble {

// XXH3, 64 bits, with no seed.
uint64_t checksum(const void* data, size_t bytes);

}  // namespace thimble
