// What this machine can do at best, to set a benchmark's results against.
#pragma once

#include <cstdint>

namespace thimble::cli {

// Bytes a second that this many threads read together from a buffer of this size.
double measure_read_rate(uint64_t buffer_bytes, uint32_t threads);

}  // namespace thimble::cli
