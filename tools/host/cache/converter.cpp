#include "tools/host/cache/converter.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "tools/host/failure.h"
#include "tools/host/files/descriptor.h"
#include "tools/host/values.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

// It shares our standard error, for its progress bar, and our process group, for Ctrl-C.
class ConverterProcess {
 public:
  ConverterProcess(std::vector<std::string> words, bool quiet) {
    std::vector<char*> pointers(words.size() + 1);
    for (size_t at = 0; at < words.size(); ++at) pointers[at] = words[at].data();
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("start", words[0], errno);
    output_ = Descriptor(ends[0]);
    const Descriptor its_output(ends[1]);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (quiet) posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int error = posix_spawn(&id_, pointers[0], &files, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw system_failure("start", words[0], error);
  }
  ConverterProcess(const ConverterProcess&) = delete;
  ConverterProcess& operator=(const ConverterProcess&) = delete;
  ~ConverterProcess() {
    if (id_ == 0) return;
    kill(id_, SIGKILL);
    reap();
  }

  std::string read_output(const std::function<void()>& on_wait) {
    constexpr int kWaitMilliseconds = 100;
    std::string text;
    for (ssize_t bytes = -1; bytes != 0;) {
      std::array<char, 16384> buffer;
      pollfd ready = {.fd = output_.get(), .events = POLLIN};
      bytes = poll(&ready, 1, kWaitMilliseconds) > 0
                  ? read(output_.get(), buffer.data(), buffer.size())
                  : -1;
      if (bytes > 0) {
        text.append(buffer.data(), static_cast<size_t>(bytes));
      } else if (on_wait) {
        on_wait();
      }
    }
    return text;
  }

  // Zero where SIGCHLD is ignored, since the system then keeps no status.
  int reap() {
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    id_ = 0;
    return status;
  }

 private:
  pid_t id_ = 0;
  Descriptor output_;
};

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
  ConverterProcess converter(std::move(words), options.quiet);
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
