#pragma once

#include <optional>
#include <string>

#include "tools/host/files/descriptor.h"
#include "tools/host/files/text_decoder.h"

namespace thimble::host::cli {

// What is typed, or piped in, while other work goes on.
class QuestionInput {
 public:
  // If the stream's source is standard input, the lines come from the terminal, if there is one and
  // it is not that source.
  explicit QuestionInput(const std::string& source_name);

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
