#include "tools/host/cache/converter.h"

#include <sys/wait.h>

#include <csignal>
#include <system_error>

#include "tools/host/failure.h"
#include "tools/host/files/subprocess.h"
#include "tools/host/values.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

// It shares our standard error, for its progress bar.
Subprocess start_converter(const std::vector<std::string>& words, bool quiet) {
  using enum Subprocess::Sink;
  try {
    return {words,
            {},
            {.output = pipe, .errors = quiet ? nowhere : standard_error, .gets_interrupts = true}};
  } catch (const std::system_error& error) {
    throw system_failure("start", words[0], error.code().value());
  }
}

}  // namespace

fs::path sibling_program(const char* name) {
  return fs::read_symlink("/proc/self/exe").replace_filename(name);
}

fs::path find_converter(const ResolveOptions& options) {
  fs::path program =
      options.converter.empty() ? sibling_program("thimble-convert") : options.converter;
  if (fs::exists(program)) return program;
  fail(Exit::usage,
       "no converter is installed, as {}; run `thimble convert` where there is one, and copy the "
       ".thm file here",
       program.native());
}

std::string run_converter_job(const char* job, const std::vector<std::string>& arguments,
                              const ResolveOptions& options) {
  std::vector<std::string> words = {find_converter(options), kChildFlag, job};
  words.insert(words.end(), arguments.begin(), arguments.end());
  Subprocess converter = start_converter(words, options.quiet);
  std::string output = converter.read_output(options.on_wait);
  const int status = converter.reap();

  if (WIFSIGNALED(status)) {
    fail("the converter was ended by signal {}{}", WTERMSIG(status),
         WTERMSIG(status) == SIGKILL
             ? "; if this machine is short of memory, convert elsewhere and copy the .thm file"
             : "");
  }
  constexpr std::string_view kPrefix = "thimble: ";
  const int code = WEXITSTATUS(status);
  if (output.starts_with(kPrefix)) {
    const bool known = code > 0 && code <= static_cast<int>(Exit::over_budget);
    fail(known ? static_cast<Exit>(code) : Exit::bad_input, "{}",
         trimmed(std::string_view(output).substr(kPrefix.size())));
  }
  if (code != 0) fail("the converter failed with status {}", code);
  return output;
}

}  // namespace thimble::host
