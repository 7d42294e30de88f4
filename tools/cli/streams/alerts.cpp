#include "tools/cli/streams/alerts.h"

#include <chrono>
#include <thread>
#include <utility>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/interrupt.h"

namespace thimble::host::cli {

void AlertOptions::declare(CommandLine& line, const char* when_help, const char* threshold_help) {
  line.section("Alerts");
  line.repeatable("--when", "TEXT", when_help, [this](const std::string& given) {
    refuse_empty(trimmed(given), "the question");
    questions.push_back(given);
  });
  line.real("--threshold", threshold, 1e-6F, 1, threshold_help);
  line.option("--exec", "PROGRAM", "Run this for each event, with its JSON on standard input",
              [this](const std::string& given) {
                refuse_empty(given, "the program's name");
                program = given;
              });
  line.repeatable("--exec-arg", "WORD", "An argument for it, with no shell; may be repeated",
                  [this](const std::string& given) { program_arguments.push_back(given); });
  line.seconds("--exec-timeout", program_timeout_seconds, 0.01F,
               "Stop it after this many seconds. Default: 30");
  line.needs({"--threshold", "--exec"}, "--when");
  line.needs({"--exec-arg", "--exec-timeout"}, "--exec");
}

Alerts::Alerts(const AlertOptions& options, thimble_alert rule, bool json)
    : options_(options), json_(json) {
  rule.struct_size = sizeof rule;
  if (options.threshold > 0) rule.threshold = options.threshold;
  states_.assign(options.questions.size(), rule);
  if (options.program.empty()) return;
  std::vector<std::string> arguments = options.program_arguments;
  arguments.insert(arguments.begin(), options.program);
  program_.emplace(std::move(arguments), options.program_timeout_seconds);
}

std::optional<bool> Alerts::update(size_t question, float probability) {
  int32_t change = THIMBLE_ALERT_NONE;
  check(thimble_alert_update(&states_.at(question), probability, &change));
  if (change == THIMBLE_ALERT_NONE) return std::nullopt;
  return change == THIMBLE_ALERT_START;
}

OpenEvents Alerts::open_events() const {
  OpenEvents events;
  for (size_t i = 0; i < states_.size(); ++i) {
    if (states_[i].active) events[options_.questions[i]] = states_[i].streak;
  }
  return events;
}

void Alerts::reopen(const OpenEvents& events) {
  for (size_t i = 0; i < states_.size(); ++i) {
    const auto found = events.find(options_.questions[i]);
    if (found == events.end()) continue;
    states_[i].active = true;
    states_[i].streak = found->second;
  }
}

void Alerts::report(size_t question, bool starts, float probability, std::string_view where,
                    const Json& details) {
  const std::string& text = options_.questions.at(question);
  const char* change = starts ? "start" : "end";
  Json event = {{"event", change}, {"question", text}, {"probability", probability}};
  event.update(details);
  if (program_) program_->add(to_ascii(event) + '\n');
  if (json_) return print_json(event);
  print(printable(fmt::format("{:<5} {:.2f} {} | {}", change, probability, text, where)) + '\n');
}

void Alerts::finish() {
  const PostponeInterrupt postponed;
  while (!is_idle() && !interrupted()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  if (!is_idle())
    note("{} is stopped, with {} events unfinished.", options_.program,
         program_->unfinished_events());
  program_.reset();
}

}  // namespace thimble::host::cli
