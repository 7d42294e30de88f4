#include "kernels/check/trial.h"

#include <bit>

#include "format/checksum.h"
#include "platform/port.h"

namespace thimble::kernels {
namespace check {
namespace {

constexpr size_t kGuardBytes = 64;
constexpr uint8_t kStaleByte = 0x5A;

}  // namespace

uint8_t* Trial::take_bytes(size_t bytes, size_t alignment) {
  const size_t start = (used_bytes_ + kGuardBytes + alignment - 1) / alignment * alignment;
  const size_t end = start + bytes + kGuardBytes;
  THIMBLE_ASSERT(end <= kMemoryBytes);
  std::memset(memory_ + used_bytes_, kStaleByte, end - used_bytes_);
  used_bytes_ = end;
  return memory_ + start;
}

// Marsaglia's xorshift.
uint32_t Trial::random() {
  state_ ^= state_ << 13U;
  state_ ^= state_ >> 17U;
  state_ ^= state_ << 5U;
  return state_;
}

float Trial::draw(Pattern pattern, size_t index) {
  const uint32_t bits = pattern == Pattern::ties ? (random() & ~0xFFFU) | 0x1000U : random();
  const auto with_exponent = [bits](uint32_t least, uint32_t count) {
    return std::bit_cast<float>((bits & 0x807FFFFFU) | (least + (bits >> 23U) % count) << 23U);
  };
  switch (pattern) {
    case Pattern::noise: return with_exponent(124, 4);
    case Pattern::wide_noise:
    case Pattern::ties: return with_exponent(95, 40);
    case Pattern::zeros: return std::bit_cast<float>(bits & 0x80000000U);
    case Pattern::denormals: return with_exponent(0, 2);
    case Pattern::huge: return with_exponent(141, 6);
    case Pattern::ones: return 1;
    case Pattern::minus_ones: return -1;
    case Pattern::four_ones: return index < 4 ? 1 : 0;
    default: return index < 4 ? -1 : 0;
  }
}

float* Trial::fill(float* values, size_t count, Pattern pattern) {
  for (size_t i = 0; i < count; ++i) values[i] = draw(pattern, i);
  return values;
}

// Afterwards the copy holds the scalar results, and the memory is as the call found it.
void Trial::keep_and_rewind() {
  report_.digest = std::rotl(report_.digest, 1) ^ checksum(memory_, used_bytes_);
  constexpr size_t kBlockBytes = 512;
  static_assert(kMemoryBytes % kBlockBytes == 0);
  for (size_t offset = 0; offset < used_bytes_; offset += kBlockBytes) {
    std::array<uint8_t, kBlockBytes> block;
    std::memcpy(block.data(), memory_ + offset, kBlockBytes);
    std::memcpy(memory_ + offset, copy_ + offset, kBlockBytes);
    std::memcpy(copy_ + offset, block.data(), kBlockBytes);
  }
}

}  // namespace check

CheckReport check_against_scalar(const KernelSet& set,
                                 std::span<uint8_t, kCheckScratchBytes> scratch) {
  check::Trial trial(set, scratch);
  check::check_vectors(trial);
  check::check_matmuls(trial);
  check::check_pages(trial);
  CheckReport report = trial.report();
  if constexpr (!kLlamaOnly) {
    check::check_activations(trial);
    check::check_recurrent(trial);
    check::check_wide_pages(trial);
    report.wrong_kernel = trial.report().wrong_kernel;
  }
  return report;
}

}  // namespace thimble::kernels
