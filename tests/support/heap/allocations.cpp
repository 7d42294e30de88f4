#include "tests/support/heap/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace {

std::atomic<uint32_t> allocations{0};

}  // namespace

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define THIMBLE_SANITIZER_HEAP
#endif
#endif

#if defined(THIMBLE_SANITIZER_HEAP) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer owns the heap, and calls this for each allocation.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, size_t /*bytes*/) {
  ++allocations;
}
constexpr bool kHooked = true;

#elif defined(__GLIBC__)

// A program's own definitions replace the C library's, for the C++ library's operator new too.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  ++allocations;
  return __libc_calloc(count, bytes);
}
void* realloc(void* block, size_t bytes) noexcept {
  ++allocations;
  return __libc_realloc(block, bytes);
}
void* memalign(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
constexpr bool kHooked = true;

#else
constexpr bool kHooked = false;
#endif

namespace thimble::testing {

bool counts_allocations() { return kHooked; }

uint32_t allocation_count() { return allocations; }

}  // namespace thimble::testing
