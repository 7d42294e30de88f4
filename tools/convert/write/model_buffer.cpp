#include "tools/convert/write/model_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <system_error>

#include "arena/checked.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/base/failure.h"
#include "tools/host/files/descriptor.h"

namespace thimble::convert {
namespace {

// The largest vocabularies take a fifth of this.
constexpr size_t kHeadRoomBytes = 64 * kMiB;

void* map(void* address, size_t bytes, int flags, int descriptor) {
  void* mapped = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  return mapped;
}

}  // namespace

ModelBuffer::ModelBuffer(uint64_t weight_bytes) {
  const size_t bytes = addressable(kHeadRoomBytes + weight_bytes);
  mapping_.reset(map(nullptr, bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1),
                 [bytes](void* mapped) { munmap(mapped, bytes); });
  weights_ = std::span(static_cast<uint8_t*>(mapping_.get()), bytes).subspan(kHeadRoomBytes);
  host::prefer_huge_pages(weights_.data(), weights_.size());
}

void ModelBuffer::spill_to(const std::filesystem::path& folder) {
  const host::Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!file) return;  // Some file systems have no nameless files.

  // On a full disk, a write through the mapping could only end the process.
  if (const int error = posix_fallocate64(file.get(), 0, std::ssize(weights_)); error != 0) {
    fail("cannot write {} MiB in {}: {}", weights_.size() / kMiB, folder.string(),
         std::generic_category().message(error));
  }
  map(weights_.data(), weights_.size(), MAP_SHARED | MAP_FIXED, file.get());
}

std::span<const uint8_t> ModelBuffer::put_head(std::span<const uint8_t> head) {
  if (head.size() > kHeadRoomBytes)
    fail("the tokenizer's tables take over {} MiB", kHeadRoomBytes / kMiB);
  uint8_t* start = weights_.data() - head.size();
  std::ranges::copy(head, start);
  return {start, head.size() + weights_.size()};
}

}  // namespace thimble::convert
