#pragma once

#include <string>

#include "tools/cli/follow/line_judge.h"
#include "tools/cli/follow/line_reader.h"

namespace thimble::host::cli {

// What a saved stream of lines needs beside its session, as the place of a SavedStream.
struct LogBookmark {
  LinePlace place;
  LineJudge::OpenEvents open_events;

  std::string write() const;
  static LogBookmark read(const std::string& text, const std::string& session_name);  // Throws.
};

}  // namespace thimble::host::cli
