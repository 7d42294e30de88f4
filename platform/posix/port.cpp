#include "platform/port.h"

#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

namespace thimble::platform {

uint64_t now_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000U + static_cast<uint64_t>(now.tv_nsec);
}

uint64_t unix_seconds() { return static_cast<uint64_t>(time(nullptr)); }

void log_line(const char* text) {
  char newline = '\n';
  const iovec pieces[] = {{const_cast<char*>(text), std::strlen(text)}, {&newline, 1}};
  [[maybe_unused]] const ssize_t written = writev(STDERR_FILENO, pieces, 2);
}

void abort_with(const char* text) {
  log_line(text);
  std::abort();
}

void yield() { sched_yield(); }

}  // namespace thimble::platform
