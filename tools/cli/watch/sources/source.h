// Where the frames of `thimble watch` come from.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>

#include "tools/host/pictures/picture.h"

namespace thimble::host::cli {

struct SourceOptions {
  std::string name;  // As typed.
  float fps = 1;
  float stall_seconds = 15;
  bool live = false;  // Of a pipe. A camera and a URL always are.
  std::string certificates_path;
  bool insecure = false;

  uint64_t milliseconds_of(uint64_t frames) const {
    return std::llround(static_cast<double>(frames) * 1e3 / fps);
  }
};

struct Frame {
  pictures::Picture picture;
  uint64_t milliseconds = 0;    // Since the source's first frame in this run.
  uint64_t dropped_frames = 0;  // Since the frame before.
  double unix_seconds = 0;      // When it came, if the source is live.

  double timestamp_seconds() const { return static_cast<double>(milliseconds) / 1e3; }
};

enum class Arrival { frame, not_yet, end };

// The longest that anything here waits, so that questions and signals are seen promptly.
inline constexpr std::chrono::milliseconds kPollInterval{100};

class Source {
 public:
  virtual ~Source() = default;

  // Reuses the frame's memory. A bad frame is reported and skipped; a bad source is a Failure.
  virtual Arrival next(Frame& frame) = 0;

  // Names the source and the place after its latest frame. Empty if there is no going back to it.
  virtual std::string place() const { return {}; }
  // Before the first frame. False if the place is of another source, or the source has changed.
  virtual bool resume(const std::string& /*place*/) { return false; }
};

// Tells the kinds apart by what the name is on this machine; only failing that is it a URL.
std::unique_ptr<Source> open_source(const SourceOptions& options);

}  // namespace thimble::host::cli
