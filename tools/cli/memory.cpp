#include "tools/cli/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "tools/cli/failure.h"
#include "tools/cli/values.h"

namespace thimble::cli {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

// posix_memalign is mimalloc's, or the sanitizer's in a build that has one.
std::byte* allocate(uint64_t bytes) {
  void* data = nullptr;
  if (bytes > PTRDIFF_MAX ||
      posix_memalign(&data, kHugePageBytes, static_cast<size_t>(bytes)) != 0) {
    throw Failure(Exit::over_budget, "this machine cannot supply " + format_size(bytes) +
                                         "; lower --budget or --cache");
  }
  return static_cast<std::byte*>(data);
}

}  // namespace

Block::Block(uint64_t bytes)
    : data_(allocate(bytes), std::free), bytes_(static_cast<size_t>(bytes)) {
  // A huge page over the tail would make memory beyond the block resident.
  madvise(data_.get(), bytes_ - bytes_ % kHugePageBytes, MADV_HUGEPAGE);
}

uint64_t peak_resident_bytes() {
  // getrusage would count what the parent had resident before the exec.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace thimble::cli
