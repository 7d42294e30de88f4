// Python's options come as the command's flags, and so get its defaults, checks and messages.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/host/flags/command_line.h"

namespace thimble::host::python {

class Flags {
 public:
  // Parses the words, once `declare` has said what they may be. Throws a Failure.
  Flags(std::vector<std::string> words, const std::function<void(CommandLine& line)>& declare);

  const CommandLine& line() const { return line_; }

 private:
  std::vector<std::string> words_;
  std::vector<char*> arguments_;
  CommandLine line_;
};

}  // namespace thimble::host::python
