#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tools/host/files/subprocess.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {

// Runs a program once for each event, one at a time and in order, while other work goes on. What
// goes wrong with a run is only reported, since the next event may fare better.
class AlertProgram {
 public:
  // Throws a Failure if there is no such program, rather than at the first event.
  AlertProgram(std::vector<std::string> arguments, float timeout_seconds);

  void add(std::string event);  // For its standard input.
  void poll();                  // It never waits.
  size_t unfinished_events() const { return events_.size() + (running_ ? 1 : 0); }

 private:
  void check_running();
  void start(const std::string& event);

  std::vector<std::string> arguments_;
  float timeout_seconds_;
  std::deque<std::string> events_;
  std::optional<Subprocess> running_;
  Stopwatch since_start_;
};

}  // namespace thimble::host::cli
