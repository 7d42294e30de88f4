#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace thimble::jinja {

// The template is faulty, raises an exception, passes a limit, or uses more of Jinja than is here.
// The message is a clause about it, such as "it divides by zero".
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> message, Values&&... values) {
  throw Error(fmt::format(message, std::forward<Values>(values)...));
}

}  // namespace thimble::jinja
