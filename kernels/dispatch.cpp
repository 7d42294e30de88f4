#include "kernels/kernels.h"
#include "kernels/scalar/scalar.h"
#include "platform/cpu.h"

namespace thimble::kernels {

#if defined(__x86_64__)
namespace avx2 {
#include "kernels/functions.inc"
}
#endif

namespace {

struct Candidate {
  KernelSet set;
  bool platform::CpuFeatures::*needs;  // Null if any CPU will do.
};

// Fastest first.
constexpr std::array kCandidates = {
#if defined(__x86_64__)
    Candidate{avx2::gather_set("avx2"), &platform::CpuFeatures::avx2},
#endif
    Candidate{scalar::gather_set("scalar"), nullptr},
};

}  // namespace

const KernelSet* supported_set(uint32_t index) {
  const platform::CpuFeatures features = platform::cpu_features();
  for (const Candidate& candidate : kCandidates) {
    if (candidate.needs != nullptr && !(features.*candidate.needs)) continue;
    if (index-- == 0) return &candidate.set;
  }
  return nullptr;
}

const KernelSet& scalar_set() { return kCandidates.back().set; }

}  // namespace thimble::kernels
