#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "thimble/thimble.h"

namespace thimble::cli {

enum class Exit { done = 0, bad_input = 1, usage = 2, over_budget = 3 };

// Ends the command with one line on standard error.
class Failure : public std::runtime_error {
 public:
  Failure(Exit exit, const std::string& message);
  Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

// Ends the command early and quietly: help was shown, or nobody reads the output any more.
struct Finished : std::exception {};

// For example "cannot read notes.txt: Is a directory".
Failure system_failure(std::string_view action, std::string_view path, int error_number);

Failure too_long(std::string_view subject, uint64_t most_bytes);

// Throws unless the status is ok. The subject is the file or flag to blame.
void check(const thimble_status& status, std::string_view subject = {});

}  // namespace thimble::cli
