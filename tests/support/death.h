#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <string>

namespace thimble::testing {

// Runs the body in a child process, and says whether it stopped at a broken invariant.
template <class Body>
bool breaks_an_invariant(const Body& body) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw std::runtime_error("cannot start a child process");
  if (child == 0) {
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    std::signal(SIGABRT, SIG_DFL);  // Or doctest would report the child's end as a failure.
    dup2(ends[1], STDERR_FILENO);
    body();
    _exit(0);
  }
  close(ends[1]);
  std::string log;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) log += letter;
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT &&
         log.starts_with("thimble: broken invariant");
}

}  // namespace thimble::testing
