// The part of the C API that needs a file system.
#include "platform/file.h"
#include "runtime/api/boundary.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

// The context of an open file is its handle.
int handle_of(void* context) { return static_cast<int>(reinterpret_cast<intptr_t>(context)); }

bool read_handle(void* context, uint64_t offset, void* out, size_t bytes) {
  return platform::read_file(handle_of(context), offset, out, bytes);
}

}  // namespace

thimble_status thimble_file_open(const char* path, thimble_file* file) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(path, file));
    *file = {};
    const Result<platform::MappedFile> mapped = platform::map_file(path);
    THIMBLE_TRY(mapped.status());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *file = {mapped->data, mapped->bytes, read_handle,
             reinterpret_cast<void*>(intptr_t{mapped->handle})};
    return {};
  });
}

void thimble_file_close(thimble_file* file) {
  if (file == nullptr || file->read != read_handle) return;
  platform::unmap_file({file->data, file->bytes, handle_of(file->context)});
  *file = {};
}
