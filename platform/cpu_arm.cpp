#if defined(__linux__)
#include <sys/auxv.h>
#endif

#include "platform/cpu.h"

namespace thimble::platform {
namespace {

// Flush to zero. The other bits are clear: round to nearest, IEEE halves, no traps.
constexpr uint32_t kFlushToZero = 1U << 24U;
#if __ARM_ARCH_PROFILE == 'M'
// Armv8.1-M keeps LTPSIZE here too. Unless that is 4, loops fault and vectors lose lanes.
constexpr uint32_t kControlWord = kFlushToZero | 4U << 16U;
#else
constexpr uint32_t kControlWord = kFlushToZero;
#endif

#if defined(__aarch64__)
uint32_t exchange_control_word(uint64_t word) {
  uint64_t before = 0;
  asm volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(before) : "r"(word) : "memory");
  return static_cast<uint32_t>(before);
}
#elif defined(__ARM_FP)  // With either calling convention.
uint32_t exchange_control_word(uint32_t word) {
  uint32_t before = 0;
  asm volatile("vmrs %0, fpscr\n\tvmsr fpscr, %1" : "=&r"(before) : "r"(word) : "memory");
  return before;
}
#else                    // Floats in software have no modes.
uint32_t exchange_control_word(uint32_t word) { return word; }
#endif

}  // namespace

CpuFeatures cpu_features() {
#if defined(__linux__) && defined(__aarch64__)
  return aarch64_features(getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#elif defined(__linux__)
  return armv7_features(getauxval(AT_HWCAP));
#elif defined(__aarch64__)
  return {.neon = Support::usable};
#elif defined(__ARM_FEATURE_MVE)  // Firmware is compiled for its one CPU.
  return {.helium = Support::usable};
#else
  return {};
#endif
}

FloatMode::FloatMode() : saved_(exchange_control_word(kControlWord)) {}
FloatMode::~FloatMode() { exchange_control_word(saved_); }

}  // namespace thimble::platform
