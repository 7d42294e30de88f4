#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace thimble::platform {
namespace {

Status open_failure(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR: return {Code::io, "there is no such file"};
    case EACCES: return {Code::io, "permission to read the file is denied"};
    default: return {Code::io, "the file cannot be opened"};
  }
}

Result<MappedFile> map_open_file(int handle) {
  struct stat facts {};
  if (fstat(handle, &facts) != 0) return open_failure(errno);
  if (S_ISDIR(facts.st_mode)) return Status{Code::not_a_model, "this is a folder, not a .thm file"};
  if (!S_ISREG(facts.st_mode)) return Status{Code::io, "this is a pipe or a device, not a file"};

  const auto bytes = static_cast<uint64_t>(facts.st_size);
  if (bytes == 0) return MappedFile{nullptr, 0, handle};
  const auto length = static_cast<size_t>(bytes);
  void* data =
      length == bytes ? mmap(nullptr, length, PROT_READ, MAP_PRIVATE, handle, 0) : MAP_FAILED;
  if (data == MAP_FAILED) return Status{Code::io, "the file cannot be mapped into memory"};
  return MappedFile{data, bytes, handle};
}

}  // namespace

Result<MappedFile> map_file(const char* path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before we could refuse it.
  const int handle = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (handle < 0) return open_failure(errno);
  const Result<MappedFile> file = map_open_file(handle);
  if (!file.ok()) close(handle);
  return file;
}

void unmap_file(const MappedFile& file) {
  if (file.data != nullptr) munmap(const_cast<void*>(file.data), static_cast<size_t>(file.bytes));
  close(file.handle);
}

bool read_file(int handle, uint64_t offset, void* out, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(handle, static_cast<char*>(out) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += static_cast<size_t>(count);
  }
  return true;
}

}  // namespace thimble::platform
