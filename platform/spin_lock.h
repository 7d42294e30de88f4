#pragma once

#include <atomic>
#include <cstdint>

#include "platform/cpu.h"
#include "platform/port.h"

namespace thimble::platform {

// Holds a flag for a few microseconds, among the lanes of one job.
class SpinLock {
 public:
  explicit SpinLock(std::atomic<uint32_t>& flag) : flag_(flag) {
    constexpr uint32_t kSpinsPerYield = 1024;  // By then the holder has probably lost its core.
    for (uint32_t spins = 1; flag_.exchange(1, std::memory_order_acquire) != 0; ++spins) {
      spins % kSpinsPerYield == 0 ? yield() : relax();
    }
  }
  ~SpinLock() { flag_.store(0, std::memory_order_release); }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;

 private:
  std::atomic<uint32_t>& flag_;
};

}  // namespace thimble::platform
