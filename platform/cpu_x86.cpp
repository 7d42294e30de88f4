#include <cpuid.h>
#include <xmmintrin.h>

#include "platform/cpu.h"

namespace thimble::platform {
namespace {

constexpr uint32_t kSavesAvxState = 0x6;

// Every exception masked, round to nearest, flush to zero, denormals are zero.
constexpr uint32_t kControlWord = 0x9FC0;

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(uint32_t number) {
  Leaf leaf;
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// The registers that the operating system saves across a context switch.
uint32_t saved_state() {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

constexpr bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

}  // namespace

CpuFeatures cpu_features() {
  if (!has_all(cpuid(1).ecx, bit_OSXSAVE | bit_AVX | bit_F16C)) return {};
  return {.avx2 = has_all(saved_state(), kSavesAvxState) && has_all(cpuid(7).ebx, bit_AVX2)};
}

FloatMode::FloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(kControlWord); }
FloatMode::~FloatMode() { _mm_setcsr(saved_); }

}  // namespace thimble::platform
