#pragma once

#include <array>
#include <cstring>

#include "kernels/check/check.h"

namespace thimble::kernels::check {

// What a buffer of floats is filled with. The last four drive codes to the caps of kernels/steps.h.
enum class Pattern : uint8_t {
  noise,
  wide_noise,  // Over 40 powers of two, which takes in the denormal halves.
  ties,        // The same, and halfway between two halves.
  zeros,       // Of both signs.
  denormals,   // And the least normal numbers.
  huge,        // Past the largest half.
  ones,
  minus_ones,
  four_ones,  // Then zeros.
  four_minus_ones,
};
inline constexpr std::array kPatterns = {
    Pattern::noise,     Pattern::wide_noise,     Pattern::ties, Pattern::zeros,
    Pattern::denormals, Pattern::huge,           Pattern::ones, Pattern::minus_ones,
    Pattern::four_ones, Pattern::four_minus_ones};

// The item at `index` of a list that repeats for ever.
template <class T, size_t kCount>
constexpr T cycle(const std::array<T, kCount>& items, uint32_t index) {
  return items[index % kCount];
}

// Runs a call with the scalar set and with another, from the same memory, and compares all of that
// memory afterwards: outputs, inputs and the guard bytes between them.
class Trial {
 public:
  Trial(const KernelSet& set, std::span<uint8_t, kCheckScratchBytes> scratch)
      : set_(set), memory_(scratch.data()), copy_(scratch.data() + kMemoryBytes) {}

  // Gives back every buffer.
  void clear() { used_bytes_ = 0; }

  // Room that holds stale but finite numbers, and is no better aligned than it has to be.
  template <class T>
  T* take(size_t count, size_t alignment = alignof(T)) {
    return reinterpret_cast<T*>(take_bytes(count * sizeof(T), alignment));
  }
  float* floats(size_t count, Pattern pattern) { return fill(take<float>(count), count, pattern); }
  float* fill(float* values, size_t count, Pattern pattern);

  // Draw at most once in an expression: compilers order operands as they like.
  uint32_t random();

  // `call` takes a KernelSet. It must clear whatever the kernel may leave as it likes.
  template <class Call>
  void compare(const char* kernel, const Call& call) {
    if (report_.wrong_kernel != nullptr) return;
    std::memcpy(copy_, memory_, used_bytes_);
    call(scalar_set());
    keep_and_rewind();
    call(set_);
    ++report_.comparisons;
    if (std::memcmp(memory_, copy_, used_bytes_) != 0) report_.wrong_kernel = kernel;
  }

  const CheckReport& report() const { return report_; }

 private:
  static constexpr size_t kMemoryBytes = kCheckScratchBytes / 2;

  uint8_t* take_bytes(size_t bytes, size_t alignment);
  float draw(Pattern pattern, size_t index);
  void keep_and_rewind();

  const KernelSet& set_;
  uint8_t* memory_;
  uint8_t* copy_;
  size_t used_bytes_ = 0;
  uint32_t state_ = 0x2545F491;
  CheckReport report_;
};

void check_matmuls(Trial& trial);
void check_vectors(Trial& trial);
void check_pages(Trial& trial);

// Not if kLlamaOnly.
void check_activations(Trial& trial);
void check_recurrent(Trial& trial);
void check_wide_pages(Trial& trial);

}  // namespace thimble::kernels::check
