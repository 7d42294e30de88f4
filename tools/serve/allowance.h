#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "tools/serve/api_error.h"
#include "tools/serve/limits.h"

namespace thimble::serve {

// One request's share of the memory that requests may hold outside the arena.
class Allowance {
 public:
  explicit Allowance(std::atomic<uint64_t>& held_by_all) : held_by_all_(held_by_all) {}
  Allowance(Allowance&& other) noexcept
      : held_by_all_(other.held_by_all_), bytes_(std::exchange(other.bytes_, 0)) {}
  Allowance& operator=(Allowance&&) = delete;
  ~Allowance() { held_by_all_ -= bytes_; }

  // Small requests are never refused for it, since the number of connections bounds them.
  void take(uint64_t bytes) {
    constexpr uint64_t kSmallBytes = 256 << 10;
    bytes_ += bytes;
    const uint64_t held = held_by_all_ += bytes;
    if (held > kAllowanceBytes && held > bytes_ && bytes_ > kSmallBytes)
      throw ApiError(503, "too many large requests are under way; try again shortly");
  }

 private:
  std::atomic<uint64_t>& held_by_all_;
  uint64_t bytes_ = 0;
};

}  // namespace thimble::serve
