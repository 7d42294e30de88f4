#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/status.h"

namespace thimble::platform {

struct MappedFile {
  const void* data = nullptr;  // Null for an empty file.
  uint64_t bytes = 0;
  int handle = -1;
};

Result<MappedFile> map_file(const char* path);
void unmap_file(const MappedFile& file);

// Reads past the mapping, so the bytes are resident only where they are put. Safe across threads.
bool read_file(int handle, uint64_t offset, void* out, size_t bytes);

}  // namespace thimble::platform
