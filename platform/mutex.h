#pragma once

#include <atomic>
#include <cstdint>

#include "platform/thread.h"

namespace thimble::platform {

// First come, first served: a thread that takes one step after another cannot starve the rest.
class Mutex {
 public:
  void lock() {
    const uint32_t ticket = next_ticket_.fetch_add(1);
    for (uint32_t seen = serving_.load(); seen != ticket; seen = serving_.load()) {
      sleep_while(serving_, seen);
    }
  }

  void unlock() {
    const uint32_t next = serving_.fetch_add(1) + 1;
    if (next_ticket_.load() != next) wake_sleepers(serving_);
  }

 private:
  std::atomic<uint32_t> next_ticket_{0};
  std::atomic<uint32_t> serving_{0};
};

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  ~Lock() { mutex_.unlock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

}  // namespace thimble::platform
