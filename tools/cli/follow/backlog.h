#pragma once

#include <algorithm>
#include <cstdint>

#include "tools/host/console.h"
#include "tools/host/size.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {

// Says when lines have been kept waiting: soon at first, and then less and less often.
class Backlog {
 public:
  explicit Backlog(bool is_pipe) : is_pipe_(is_pipe) {}

  bool is_note_due() const { return since_caught_up_.seconds() >= next_note_seconds_; }

  void note_behind(uint64_t lines, uint64_t unread_bytes) {
    if (unread_bytes == 0) return;
    const double seconds = since_caught_up_.seconds();
    note("Behind for {:.0f} s, at {:.1f} lines a second: {}{} still to read.", seconds,
         per_second(lines - lines_when_caught_up_, seconds), is_pipe_ ? "at least " : "",
         format_size(unread_bytes));
    next_note_seconds_ = seconds + std::min(seconds, kLongestSilenceSeconds);
  }

  void catch_up(uint64_t lines) {
    if (next_note_seconds_ > kFirstNoteSeconds) note("Caught up.");
    next_note_seconds_ = kFirstNoteSeconds;
    lines_when_caught_up_ = lines;
    since_caught_up_ = {};
  }

 private:
  static constexpr double kFirstNoteSeconds = 2;
  static constexpr double kLongestSilenceSeconds = 60;

  bool is_pipe_;
  Stopwatch since_caught_up_;
  uint64_t lines_when_caught_up_ = 0;
  double next_note_seconds_ = kFirstNoteSeconds;
};

}  // namespace thimble::host::cli
