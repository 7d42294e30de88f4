#pragma once

#include <atomic>
#include <cstdint>

#include "platform/cpu.h"
#include "platform/port.h"

namespace thimble::platform {

// For a wait on another lane of the same job, which is short unless that one has lost its core.
template <class Condition>
void spin_until(const Condition& holds) {
  constexpr uint32_t kSpinsPerYield = 1024;
  for (uint32_t spins = 1; !holds(); ++spins) spins % kSpinsPerYield == 0 ? yield() : relax();
}

// Holds a flag for a few microseconds, among the lanes of one job.
class SpinLock {
 public:
  explicit SpinLock(std::atomic<uint32_t>& flag) : flag_(flag) {
    spin_until([&] { return flag.exchange(1, std::memory_order_acquire) == 0; });
  }
  ~SpinLock() { flag_.store(0, std::memory_order_release); }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;

 private:
  std::atomic<uint32_t>& flag_;
};

}  // namespace thimble::platform
