// For --when: the events of an endless stream, of frames or of lines.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "thimble/alert.h"
#include "tools/cli/streams/alert_program.h"
#include "tools/host/flags/command_line.h"
#include "tools/host/json.h"

namespace thimble::host::cli {

struct AlertOptions {
  std::vector<std::string> questions;
  float threshold = 0;  // Zero leaves it to the command.
  std::string program;
  std::vector<std::string> program_arguments;
  float program_timeout_seconds = 30;

  // Opens a section of the help, to which a command may add.
  void declare(CommandLine& line, const char* when_help, const char* threshold_help);
};

// For each question whose event is under way, how many Noes it has had in a row.
using OpenEvents = std::map<std::string, uint32_t>;

// Prints each event on standard output, and hands it to the program.
class Alerts {
 public:
  // The options' threshold, if any, replaces the rule's. Throws if the program cannot be run.
  Alerts(const AlertOptions& options, thimble_alert rule, bool json);
  Alerts(const Alerts&) = delete;
  Alerts& operator=(const Alerts&) = delete;
  ~Alerts() { finish(); }  // A command that fails must still deliver its events.

  // Takes a question's next probability. True if that starts an event, and false if it ends one.
  std::optional<bool> update(size_t question, float probability);
  float threshold(size_t question) const { return states_.at(question).threshold; }

  OpenEvents open_events() const;
  void reopen(const OpenEvents& events);  // Those of other questions are dropped.

  // `where` is for people, as in "frame 3 at 3.0 s". `details` joins the event's JSON.
  void report(size_t question, bool starts, float probability, std::string_view where,
              const Json& details);

  // Waits for the program's runs, unless a further signal comes. It takes no more after that.
  void finish();
  bool is_idle() const { return !program_ || program_->unfinished_events() == 0; }

 private:
  const AlertOptions& options_;
  bool json_;
  std::vector<thimble_alert> states_;  // One for each question.
  std::optional<AlertProgram> program_;
};

}  // namespace thimble::host::cli
