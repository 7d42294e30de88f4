#include "format/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace thimble {

uint64_t checksum(const void* data, size_t bytes) { return XXH3_64bits(data, bytes); }

}  // namespace thimble
