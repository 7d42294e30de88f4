#pragma once

#include <cstdint>

#include "platform/cpu_features.h"

namespace thimble::platform {

CpuFeatures cpu_features();

// Tells the core that this thread is only spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || (defined(__arm__) && __ARM_ARCH >= 7)
  asm volatile("yield");
#endif
}

// While one lives, this thread rounds to nearest and treats denormals as zero, whatever the host
// program chose. ARMv7's NEON can do nothing else, so every CPU does the same.
class FloatMode {
 public:
  FloatMode();
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  uint32_t saved_;
};

}  // namespace thimble::platform
