// Uses fmt in each way that the programs do, through the header that they get it from.
#include <array>
#include <cstdio>
#include <iterator>
#include <string>

#include "tools/host/failure.h"

int main() {
  std::string text = fmt::format("{} {:.2f} {} ", 1.5F, 2.5, fmt::join(std::array{1, 2}, "+"));
  fmt::format_to(std::back_inserter(text), "{name:>4}", fmt::arg("name", "x"));
  try {
    text += fmt::format(fmt::runtime("{:d}"), "not a number");
  } catch (const fmt::format_error&) {
    const fmt::format_string<const std::string&> pattern = "{}\n";
    fmt::print(stdout, pattern, std::as_const(text));
  }
}
