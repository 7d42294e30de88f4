#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/port.h"

namespace thimble {

enum class Operation : uint8_t {
  embed,
  prepare,
  qkv,
  upkeep,
  attention,
  output,
  gate_up,
  down,
  head,
  sample,
  resize,
  encoder,
  patch_attention,
};
constexpr std::array kOperationNames = {
    "embed", "prepare", "qkv",    "upkeep", "attention", "output",         "gate_up",
    "down",  "head",    "sample", "resize", "encoder",   "patch_attention"};

struct Cost {
  uint64_t nanoseconds = 0;
  uint64_t bytes = 0;
  uint64_t multiply_adds = 0;
};

// Time and work by operation. Off, it reads no clock.
struct Profile {
  bool enabled = false;
  std::array<Cost, kOperationNames.size()> costs{};

  Cost& operator[](Operation operation) { return costs[static_cast<size_t>(operation)]; }

  void add(const Profile& other, double time_scale) {
    for (size_t i = 0; i < costs.size(); ++i) {
      costs[i].nanoseconds +=
          static_cast<uint64_t>(static_cast<double>(other.costs[i].nanoseconds) * time_scale);
      costs[i].bytes += other.costs[i].bytes;
      costs[i].multiply_adds += other.costs[i].multiply_adds;
    }
  }
};

// Charges its own lifetime to an operation.
class Timed {
 public:
  Timed(Profile& profile, Operation operation)
      : cost_(profile.enabled ? &profile[operation] : nullptr),
        start_nanoseconds_(cost_ != nullptr ? platform::now_nanoseconds() : 0) {}
  ~Timed() {
    if (cost_ != nullptr) cost_->nanoseconds += platform::now_nanoseconds() - start_nanoseconds_;
  }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  Cost* cost_;
  uint64_t start_nanoseconds_;
};

}  // namespace thimble
