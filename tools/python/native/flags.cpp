#include "tools/python/native/flags.h"

#include <utility>

namespace thimble::host::python {
namespace {

std::vector<char*> as_arguments(std::vector<std::string>& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  words.emplace(words.begin(), "python");
  for (std::string& word : words) arguments.push_back(word.data());
  return arguments;
}

}  // namespace

Flags::Flags(std::vector<std::string> words, const std::function<void(CommandLine& line)>& declare)
    : words_(std::move(words)), arguments_(as_arguments(words_)), line_("python", arguments_, "") {
  declare(line_);
  line_.parse_flags("");
}

}  // namespace thimble::host::python
