// How a kernel set is chosen. Most code needs only supported_set, in kernels/kernels.h.
#pragma once

#include <span>

#include "kernels/kernels.h"
#include "platform/cpu_features.h"

namespace thimble::kernels {

struct Candidate {
  KernelSet set;
  platform::Support platform::CpuFeatures::*feature;  // Null if any CPU will do.
  const char* needs;                                  // The same in words.

  platform::Support support(const platform::CpuFeatures& features) const {
    return feature != nullptr ? features.*feature : platform::Support::usable;
  }
};

// Every set in this build, fastest first.
std::span<const Candidate> candidates();

// Those of them that a CPU with these features can run; null past the last.
const KernelSet* usable_set(const platform::CpuFeatures& features, uint32_t index);

}  // namespace thimble::kernels
