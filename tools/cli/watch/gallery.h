#pragma once

#include <filesystem>

#include "tools/cli/watch/census.h"
#include "tools/pictures/picture.h"

namespace thimble::cli {

// For --show-evicted. Frames wait on disk until they are drawn, and old ones that have lost every
// patch are deleted, so neither memory nor the disk fills.
class Gallery {
 public:
  // The originals outlive this object only if a later run may go on with the stream.
  Gallery(Model& model, const std::filesystem::path& folder, bool resumable);
  Gallery(const Gallery&) = delete;
  Gallery& operator=(const Gallery&) = delete;
  ~Gallery();

  void add(uint64_t stream_frame, const pictures::Picture& picture);
  void draw();

 private:
  // Returns the frames that are left in that folder.
  std::vector<uint64_t> prune(const std::filesystem::path& folder, const Census& census) const;

  Model& model_;
  std::filesystem::path folder_;
  std::filesystem::path originals_;
  bool resumable_;
};

}  // namespace thimble::cli
