#include "platform/thread.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>

namespace thimble::platform {
namespace {

// Kernels use a few KiB. The rest is never touched, and is there for sanitizers and static TLS.
constexpr size_t kStackBytes = size_t{512} * 1024;

}  // namespace

Result<ThreadHandle> start_thread(void* (*entry)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);

  // The thread inherits a full mask, so signals reach the host program's own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, entry, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);

  if (error != 0) return Status{Code::io, "the system refused to start a worker thread"};
  return ThreadHandle{thread};
}

void join_thread(ThreadHandle thread) { pthread_join(static_cast<pthread_t>(thread), nullptr); }

void sleep_while(std::atomic<uint32_t>& word, uint32_t value, uint32_t most_milliseconds) {
  // The system call's own timespec, which is of longs even where time_t is wider.
  const long limit[] = {static_cast<long>(most_milliseconds / 1000),
                        static_cast<long>(most_milliseconds % 1000 * 1'000'000)};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, most_milliseconds > 0 ? limit : nullptr,
          nullptr, 0);
}

void wake_sleepers(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace thimble::platform
