#include "tools/cli/streams/asker.h"

#include <utility>

namespace thimble::host::cli {

Asker::Asker(const QuestionOptions& options, const std::string& source_name, Hooks stream)
    : options_(options), input_(source_name), stream_(std::move(stream)) {}

void Asker::ask() {
  if (stream_.is_empty() || place_when_asked_ == stream_.place()) return;
  for (const std::string& question : options_.asked) {
    if (!interrupted()) stream_.answer(question);
  }
  if (!interrupted()) place_when_asked_ = stream_.place();
}

void Asker::ask_if_due(uint64_t count) {
  if (options_.every > 0 && count % options_.every == 0) ask();
}

bool Asker::answer_input() {
  if (interrupted() || stream_.is_empty()) return false;
  const std::optional<std::string> question = input_.next();
  if (question) stream_.answer(*question);
  return question.has_value();
}

bool Asker::finish() {
  // Ctrl-C is the only end that a camera or a live log has, so it still gets the answers.
  if (interrupted() && interrupting_signal() != SIGINT) return false;
  const PostponeInterrupt postponed;
  while (answer_input()) {
  }
  ask();
  return true;
}

}  // namespace thimble::host::cli
