#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "tools/host/failure.h"

namespace thimble::host {

// A new, private folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "thimble-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw system_failure("create", path_, errno);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace thimble::host
