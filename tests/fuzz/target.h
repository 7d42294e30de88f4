#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/choices.h"

namespace thimble::testing {

using Seeds = std::vector<std::string>;

// What an input holds, after the bytes that choose what to do with it.
enum class Form : uint8_t {
  bytes,
  json,   // After one.
  words,  // Of 32 bits, after two.
};

// A fuzzer. CMakeLists.txt lists their names again, to make a test of each.
struct Target {
  std::string_view name;
  void (*run)(Input input);
  Seeds (*make_seeds)();
  Form form = Form::bytes;
};

std::vector<Target> runtime_targets();
std::vector<Target> text_targets();
std::vector<Target> tool_targets();
std::vector<Target> checkpoint_targets();
std::vector<Target> command_targets();
std::vector<Target> server_targets();

inline std::string_view as_text(Input input) {
  return {reinterpret_cast<const char*>(input.data()), input.size()};
}

// A seed whose first byte is a choice.
inline std::string choosing(size_t choice, std::string_view rest) {
  return static_cast<char>(choice) + std::string(rest);
}

}  // namespace thimble::testing
