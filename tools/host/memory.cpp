#include "tools/host/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <string>

#include "tools/host/failure.h"
#include "tools/host/size.h"

namespace thimble::host {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

// For the process's own code, stacks and buffers.
constexpr uint64_t kProcessBytes = 2 << 20;
// Page tables take 8 bytes for every 4 KiB.
constexpr uint64_t kBytesPerTableByte = 512;

std::atomic<uint64_t> claimed_bytes;  // In Python, several threads may load models.

// posix_memalign is mimalloc's, or the sanitizer's in a build that has one.
std::byte* allocate(uint64_t bytes) {
  void* data = nullptr;
  if (bytes > PTRDIFF_MAX ||
      posix_memalign(&data, kHugePageBytes, static_cast<size_t>(bytes)) != 0) {
    fail(Exit::over_budget, "this machine cannot supply {}; lower --budget or --cache",
         format_size(bytes));
  }
  return static_cast<std::byte*>(data);
}

}  // namespace

Claim::Claim(uint64_t bytes) : bytes_(bytes) {
  if (const uint64_t room = unclaimed_bytes(); bytes > room) {
    fail(Exit::over_budget,
         "this needs {} bytes ({}) of memory, but this machine or its control "
         "group can supply only {} ({}); lower --budget or --cache, or leave "
         "the weights in their file with --in-place",
         bytes, format_size(bytes), room, format_size(room));
  }
  claimed_bytes += bytes;
}

Claim::~Claim() { claimed_bytes -= bytes_; }

uint64_t unclaimed_bytes() {
  // Asked once, since the system counts only those pages of a claim that have been touched.
  static const uint64_t available = thimble_available_bytes();
  const uint64_t taken = kProcessBytes + available / kBytesPerTableByte + claimed_bytes;
  return available - std::min(available, taken);
}

void prefer_huge_pages(void* data, size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, data, bytes) != nullptr)
    madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

Block::Block(uint64_t bytes) : claim_(bytes), data_(allocate(bytes), std::free) {
  prefer_huge_pages(data_.get(), span().size());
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

}  // namespace thimble::host
