#include "tools/host/files/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace thimble::host {
namespace {

// Returns the end to write to.
Descriptor make_pipe(Descriptor& reader) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  reader = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

}  // namespace

Subprocess::Subprocess(std::vector<std::string> arguments, const Descriptor& input, Wiring wiring)
    : has_own_group_(!wiring.gets_interrupts) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  const Descriptor its_output = wiring.output == Sink::pipe ? make_pipe(output) : Descriptor();
  const Descriptor its_errors = wiring.errors == Sink::pipe ? make_pipe(errors) : Descriptor();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (input) {
    posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  const auto connect = [&files](int stream, Sink sink, const Descriptor& pipe) {
    if (sink == Sink::pipe) {
      posix_spawn_file_actions_adddup2(&files, pipe.get(), stream);
    } else if (sink == Sink::nowhere) {
      posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_WRONLY, 0);
    } else if (stream != STDERR_FILENO) {
      posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, stream);
    }
  };
  connect(STDOUT_FILENO, wiring.output, its_output);
  connect(STDERR_FILENO, wiring.errors, its_errors);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(
      &attributes,
      static_cast<int16_t>(POSIX_SPAWN_SETSIGDEF | (has_own_group_ ? POSIX_SPAWN_SETPGROUP : 0)));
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
  // The whole group, in case the program is a script around another.
  kill(has_own_group_ ? -id_ : id_, SIGKILL);
  reap();
}

std::string Subprocess::read_output(const std::function<void()>& on_wait) const {
  constexpr int kWaitMilliseconds = 100;
  std::string text;
  for (ssize_t bytes = -1; bytes != 0;) {
    std::array<char, 16384> buffer;
    pollfd ready = {.fd = output.get(), .events = POLLIN};
    bytes = poll(&ready, 1, kWaitMilliseconds) > 0
                ? read(output.get(), buffer.data(), buffer.size())
                : -1;
    if (bytes > 0) {
      text.append(buffer.data(), static_cast<size_t>(bytes));
    } else if (on_wait) {
      on_wait();
    }
  }
  return text;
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

}  // namespace thimble::host
