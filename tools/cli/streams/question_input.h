#pragma once

#include <optional>
#include <string>

#include "tools/host/files/descriptor.h"
#include "tools/host/files/text_decoder.h"

namespace thimble::host::cli {

// What is typed, or piped in, while other work goes on.
class QuestionInput {
 public:
  // If standard input is taken, the lines come from the terminal, if there is one.
  explicit QuestionInput(bool standard_input_is_taken);

  bool from_terminal() const { return isatty(input_.get()) != 0; }

  // Never waits, and skips blank lines. What is not valid text is a Failure, unless it was typed: a
  // slip at the keyboard must not end the watch.
  std::optional<std::string> next();

 private:
  bool read_more();

  Descriptor input_;  // None after its end.
  std::string unread_;
  TextDecoder decoder_;
};

}  // namespace thimble::host::cli
