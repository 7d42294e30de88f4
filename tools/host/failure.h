// The one error type of the command, the server and the converter.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>  // IWYU pragma: export. Messages list their choices with fmt::join.

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "thimble/thimble.h"

namespace thimble::host {

enum class Exit { done = 0, bad_input = 1, usage = 2, over_budget = 3 };

// Ends the program with one line on standard error, which names the cause and any cure.
class Failure : public std::runtime_error {
 public:
  Failure(Exit exit, const std::string& message);
  Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

// Ends the program early and quietly: help was shown, or nobody reads the output any more.
struct Finished : std::exception {};

template <class... Values>
[[noreturn]] void fail(Exit exit, fmt::format_string<Values...> message, Values&&... values) {
  throw Failure(exit, fmt::format(message, std::forward<Values>(values)...));
}

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> message, Values&&... values) {
  fail(Exit::bad_input, message, std::forward<Values>(values)...);
}

// Puts "SUBJECT: " before the message of a Failure that the work throws.
auto with_error_context(std::string_view subject, const auto& work) {
  try {
    return work();
  } catch (const Failure& failure) {
    fail(failure.exit(), "{}: {}", subject, failure.what());
  }
}

// For example "cannot read notes.txt: Is a directory".
Failure system_failure(std::string_view action, std::string_view path, int error_number);

Failure too_long(std::string_view subject, uint64_t most_bytes);

// Throws unless the status is ok. The subject is the file or flag to blame.
void check(const thimble_status& status, std::string_view subject = {});

}  // namespace thimble::host
