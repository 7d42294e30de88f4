// The files that rotation leaves beside a log, such as app.log.1 and app-2027-01-02.log.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace thimble::host::cli {

struct RotatedFile {
  std::filesystem::path path;
  bool is_own;  // By its name it is surely this log's, as app.log.1 is and app.err is not.
  uint64_t inode;
  int64_t modified_nanoseconds;
  int64_t born_nanoseconds;  // The same, on a file system that does not know.
};

bool is_compressed(const std::filesystem::path& path);  // By its name. Such a file is never read.

inline int64_t modified_nanoseconds(const struct stat& file) {
  return int64_t{file.st_mtim.tv_sec} * 1'000'000'000 + file.st_mtim.tv_nsec;
}

// The other regular files whose names start as the log's does, oldest first.
std::vector<RotatedFile> list_rotated_files(const std::filesystem::path& log);

// The one that was rotated out next after this file, if any was. Its name differs only in its
// digits. If this file has gone, it is the next that is surely the log's own.
std::optional<std::filesystem::path> find_next_rotated(const std::filesystem::path& log,
                                                       uint64_t inode,
                                                       int64_t modified_nanoseconds);

}  // namespace thimble::host::cli
