#pragma once

#include <string>
#include <vector>

#include "tools/cli/streams/alerts.h"
#include "tools/cli/watch/options.h"
#include "tools/cli/watch/sources/source.h"
#include "tools/host/pictures/picture.h"

namespace thimble::host::cli {

// For --when: judges each frame, and reports the events.
class FrameAlerts {
 public:
  // Throws if the program cannot be run, or the folder cannot be written in.
  explicit FrameAlerts(const WatchOptions& options);

  bool any() const { return !questions_.empty(); }
  const std::vector<float>& probabilities() const { return probabilities_; }

  void judge(Model& model);  // Its latest frame.

  // For every frame. One that was skipped counts as the last that was judged.
  void report(const Frame& frame, uint64_t number, double timestamp_seconds);

  OpenEvents open_events() const { return alerts_.open_events(); }
  void reopen(const OpenEvents& events) { alerts_.reopen(events); }
  void finish() { alerts_.finish(); }

 private:
  Json save(const pictures::Picture& picture, uint64_t frame) const;

  Alerts alerts_;
  std::string folder_;
  std::vector<thimble_text> questions_;
  std::vector<float> probabilities_;
};

}  // namespace thimble::host::cli
