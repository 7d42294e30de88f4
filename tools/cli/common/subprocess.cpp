#include "tools/cli/common/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace thimble::host::cli {
namespace {

// Returns the end to write to.
Descriptor make_pipe(Descriptor& reader) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  reader = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

}  // namespace

Subprocess::Subprocess(std::vector<std::string> arguments, const Descriptor& input, Output where) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  const bool piped = where == Output::piped;
  const Descriptor its_output = piped ? make_pipe(output) : Descriptor();
  const Descriptor its_errors = piped ? make_pipe(errors) : Descriptor();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (input) {
    posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&files, piped ? its_output.get() : STDERR_FILENO, STDOUT_FILENO);
  if (piped) posix_spawn_file_actions_adddup2(&files, its_errors.get(), STDERR_FILENO);

  // In a group of its own it misses Ctrl-C, which would look to us like a lost source.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  sigset_t ignored_here;
  sigemptyset(&ignored_here);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&ignored_here, signal);
  posix_spawnattr_setsigdefault(&attributes, &ignored_here);

  const int error = posix_spawnp(&id_, pointers[0], &files, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

Subprocess::~Subprocess() {
  if (id_ == 0) return;
  kill(-id_, SIGKILL);  // The whole group, in case the program is a script around another.
  reap();
}

int Subprocess::reap() {
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return status;
}

std::optional<int> Subprocess::reap_if_ended() {
  int status = 0;
  if (waitpid(id_, &status, WNOHANG) == 0) return std::nullopt;
  id_ = 0;
  return status;
}

}  // namespace thimble::host::cli
