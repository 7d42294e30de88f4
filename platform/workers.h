#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "platform/status.h"
#include "platform/thread.h"

namespace thimble::platform {

constexpr uint32_t kMaxThreads = 64;

// Threads that live as long as the runtime and help the calling thread with one job at a time.
//
// A job has lanes, and each lane runs exactly once. The caller takes back any lane that its worker
// has not started, so a worker that is asleep, or has lost its core, delays nobody.
class Workers {
 public:
  Workers() = default;
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // `threads` counts the caller.
  Status start(uint32_t threads);
  uint32_t threads() const { return threads_; }

  // Calls body(lane) for every lane below `lanes`, which is at most threads().
  template <class Body>
  void run(uint32_t lanes, const Body& body) {
    run_lanes(
        lanes, [](const void* job, uint32_t lane) { (*static_cast<const Body*>(job))(lane); },
        &body);
  }

  // Calls body(item, lane) for every item, each on whichever lane comes free first.
  template <class Body>
  void share(uint32_t items, uint32_t most_lanes, const Body& body) {
    const uint32_t lanes = std::min({items, most_lanes, threads_});
    alignas(64) std::atomic<uint32_t> next{lanes};
    run(lanes, [&](uint32_t lane) {
      for (uint32_t item = lane; item < items;) {
        body(item, lane);
        item = items > lanes ? next.fetch_add(1, std::memory_order_relaxed) : items;
      }
    });
  }

 private:
  using Function = void (*)(const void* job, uint32_t lane);

  // A cache line each, so a hand-over moves one line between two cores.
  struct alignas(64) Mailbox {
    std::atomic<uint32_t> state{0};
    uint32_t lane = 0;
    Function function = nullptr;
    const void* job = nullptr;
    ThreadHandle thread = 0;
  };

  static void* serve(void* mailbox);
  void run_lanes(uint32_t lanes, Function function, const void* job);

  std::array<Mailbox, kMaxThreads> mailboxes_;  // By lane; the first is the caller's and unused.
  uint32_t threads_ = 1;
};

}  // namespace thimble::platform
