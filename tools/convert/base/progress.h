#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace thimble::convert {

enum class Stage : uint8_t {
  reading,
  surveying,
  ranking,
  writing,
  calibrating,
  converting,
  measuring
};

// A terminal gets a bar that is redrawn; a log gets a line for each quarter of a task.
class Progress {
 public:
  using Clock = std::function<double()>;  // In seconds.
  using Shares = std::map<Stage, uint32_t>;

  Progress() = default;  // Silent.
  explicit Progress(std::FILE* stream, Clock clock = steady_seconds);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear_line(); }

  // From now on these stages count as one task, each for its share of the time.
  void expect(Shares shares);

  void update(Stage stage, uint64_t done, uint64_t total);
  void update(std::string_view task, uint64_t done, uint64_t total);
  void note(std::string_view message) { say("note", message); }
  void warn(std::string_view message) { say("warning", message); }

 private:
  static double steady_seconds();
  void draw(std::string_view label, double fraction, double timed_fraction, double start_seconds);
  void say(std::string_view label, std::string_view message);
  void clear_line();

  std::FILE* stream_ = nullptr;
  bool terminal_ = false;
  bool line_drawn_ = false;
  Clock clock_;
  Shares shares_;
  std::map<Stage, double> fractions_;  // Of the stages that have begun.
  double stages_start_seconds_ = 0;
  std::string task_;
  double task_start_seconds_ = 0;
  double task_start_fraction_ = 0;  // A download may be resumed.
  std::string label_;
  uint64_t percent_ = 0;
};

}  // namespace thimble::convert
