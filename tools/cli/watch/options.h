#pragma once

#include "tools/cli/common/frame_options.h"
#include "tools/cli/streams/alerts.h"
#include "tools/cli/streams/questions.h"
#include "tools/cli/streams/saved_stream.h"
#include "tools/cli/watch/scene/folder.h"
#include "tools/cli/watch/sources/source.h"
#include "tools/cli/watch/subject.h"

namespace thimble::host::cli {

struct WatchOptions {
  explicit WatchOptions(CommandLine& line);

  ModelOptions model;
  FrameOptions frames;
  SourceOptions source;
  QuestionOptions questions;
  std::optional<Subject> subject;  // Of every question. Without one, the words of each decide.
  AlertOptions alerts;
  std::string events_folder;
  SaveOptions saving;
  uint64_t most_frames = 0;  // Zero turns it off.
  std::string overlay_folder;
  bool geometry = false;  // The model's kind, which decides the flags that it takes.
  thimble_view view = api::defaults<thimble_view>();
  SceneFolderOptions folder;
  bool quiet = false;
  bool stats = false;
  bool json = false;
};

// `watch` on a geometry model.
void watch_geometry(const WatchOptions& options);

}  // namespace thimble::host::cli
