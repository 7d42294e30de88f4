#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace thimble::host::cli {

// Runs a program once for each event, one at a time and in order, while other work goes on. What
// goes wrong with a run is only reported, since the next event may fare better.
class AlertProgram {
 public:
  // Throws a Failure if there is no such program, rather than at the first event.
  AlertProgram(std::vector<std::string> arguments, float timeout_seconds);

  void add(std::string event);  // For its standard input.
  size_t unfinished_events() const;

 private:
  void run_each(const std::stop_token& stop);
  void run(const std::string& event, const std::stop_token& stop) const;

  std::vector<std::string> arguments_;
  float timeout_seconds_;
  mutable std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::string> events_;  // The first stays while it runs.
  std::jthread runner_;             // Last, so that it stops before the rest is destroyed.
};

}  // namespace thimble::host::cli
