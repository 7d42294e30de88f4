// Compares every kernel of a set with the scalar one, bit for bit. It needs no heap and no
// operating system, and a program that never calls it links none of it.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/kernels.h"

namespace thimble::kernels {

constexpr uint32_t kCheckScratchBytes = 320 * kKiB;

struct CheckReport {
  const char* wrong_kernel = nullptr;  // The first that differed, where the check stopped.

  // These cover the kernels that every build has, so every CPU that passes should arrive at the
  // same.
  uint32_t comparisons = 0;
  uint64_t digest = 0;  // Of the scalar results.
};

// `scratch` is aligned to 64 bytes. The caller holds a platform::FloatMode.
CheckReport check_against_scalar(const KernelSet& set,
                                 std::span<uint8_t, kCheckScratchBytes> scratch);

}  // namespace thimble::kernels
