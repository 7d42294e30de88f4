#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <vector>

#include "tools/cli/commands.h"
#include "tools/cli/failure.h"

namespace thimble::cli {

// The converter is a program of its own, so that running a model never loads libcurl.
void convert(CommandLine& line) {
#ifdef THIMBLE_STATIC
  throw Failure(Exit::usage,
                "a static build has no converter; convert elsewhere and copy the model");
#endif
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("thimble-convert");
  std::vector<char*> arguments(line.arguments().begin(), line.arguments().end());
  arguments.front() = program.data();
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  throw system_failure("start the converter", program, errno);
}

}  // namespace thimble::cli
