#pragma once

#include "tools/cli/model.h"
#include "tools/cli/stopwatch.h"
#include "tools/cli/watch/source.h"

namespace thimble::cli {

// For --session: the file, and beside it FILE.bookmark, which says how far the source was watched.
class SavedStream {
 public:
  // Loads the file if it exists, and moves the source past what that stream has seen of it.
  SavedStream(Model& model, Source& source, const std::string& path);

  // The source has given a frame, and the model has taken it.
  void advance(const Source& source);

  // Does nothing unless the stream has advanced.
  void save();
  // A failure is only reported, since the disk may have room again later.
  void save_if_older(double seconds);

 private:
  Model& model_;
  std::string path_;
  std::string bookmark_path_;
  std::optional<std::string> unsaved_bookmark_;
  Stopwatch since_save_;
};

}  // namespace thimble::cli
