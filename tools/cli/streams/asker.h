#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "tools/cli/streams/question_input.h"
#include "tools/cli/streams/questions.h"
#include "tools/host/interrupt.h"

namespace thimble::host::cli {

// Always, since `timeout` and shells send a signal twice, and the second must not cost the save.
inline CatchInterrupts catch_stream_signals() {
  return CatchInterrupts(CatchInterrupts::Times::always, {SIGINT, SIGTERM, SIGHUP});
}

// Decides when a stream's questions are put: those of --ask, and those that are typed.
class Asker {
 public:
  struct Hooks {
    std::function<bool()> is_empty;
    std::function<uint64_t()> place;  // It changes whenever the stream takes more.
    std::function<void(const std::string& question)> answer;
  };

  Asker(const QuestionOptions& options, const std::string& source_name, Hooks stream);

  bool from_terminal() const { return input_.from_terminal(); }

  void ask();                       // Unless they have been answered at this very place.
  void ask_if_due(uint64_t count);  // Of frames or of lines, for --every.

  // One at a time, so that a flood of questions cannot hold up the stream. False if none waited.
  bool answer_input();

  // Once the stream has ended. False if a signal has told us not to wait for the answers.
  bool finish();

 private:
  const QuestionOptions& options_;
  QuestionInput input_;
  Hooks stream_;
  std::optional<uint64_t> place_when_asked_;
};

}  // namespace thimble::host::cli
