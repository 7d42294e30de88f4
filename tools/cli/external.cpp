// Commands that are programs of their own, so that running a model never loads libcurl or OpenSSL.
// A build may leave either out.
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <vector>

#include "tools/cli/commands.h"
#include "tools/host/cache/converter.h"
#include "tools/host/failure.h"

namespace thimble::host::cli {
namespace {

[[noreturn]] void become(std::string program, const char* action, const CommandLine& line) {
  std::vector<char*> arguments(line.arguments().begin(), line.arguments().end());
  arguments.front() = program.data();
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  throw system_failure(action, program, errno);
}

}  // namespace

void convert(CommandLine& line) { become(find_converter(), "start the converter", line); }

void serve(CommandLine& line) {
  const std::filesystem::path program = sibling_program("thimble-serve");
  if (!std::filesystem::exists(program))
    fail(Exit::usage, "no server is installed, as {}; use a build that has one", program.native());
  become(program, "start the server", line);
}

}  // namespace thimble::host::cli
