#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/cli/common/session_file.h"
#include "tools/cli/streams/alerts.h"
#include "tools/host/failure.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {

struct SaveOptions {
  std::string path;
  float every_seconds = 300;

  void declare(CommandLine& line);
  std::unique_ptr<SessionFile> lock() const;  // Null without a path.
};

// How far the source had been read when the stream was so long, and what was under way.
struct ResumePoint {
  uint64_t length = 0;  // In frames, skipped ones included; for lines, in tokens.
  std::string place;    // As the source names it. Empty if there is no going back to it.
  OpenEvents open_events;

  bool is_blank() const { return place.empty() && open_events.empty(); }
};

// What to say of a bookmark that cannot be understood.
Failure damaged_bookmark(const std::string& session_name);

// For --session: the file, and beside it FILE.bookmark, which says how far the source was read.
class SavedStream {
 public:
  // Loads the file if it exists.
  SavedStream(Model& model, SessionFile& file, Stream kind);

  // Of the stream as it was loaded, or last saved. Empty if it has none.
  const std::string& place() const { return saved_.place; }
  const OpenEvents& open_events() const { return saved_.open_events; }

  // The model has taken all of the source up to this place.
  void advance(std::string place, OpenEvents open_events);

  // Does nothing unless the stream has advanced.
  void save();
  // A failure is only reported, since the disk may have room again later. False if it was not
  // yet time.
  bool save_if_older(double seconds);

 private:
  uint64_t length() const;

  Model& model_;
  SessionFile& file_;
  Stream kind_;
  std::string resume_path_;
  ResumePoint saved_;
  std::optional<ResumePoint> unsaved_;
  Stopwatch since_save_;
};

}  // namespace thimble::host::cli
