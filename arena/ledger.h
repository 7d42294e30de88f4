#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "arena/checked.h"

namespace thimble {

enum class Purpose : uint8_t {
  runtime,
  metadata,
  weights,
  activations,
  workspace,
  logits,
  sessions,
  cache_data,
  cache_slots,
  cache_index,
  asides,
  frames,
  schemas,
  drafts,
  recurrent,
  checkpoints,
};
constexpr size_t kPurposeCount = 16;

// These names appear in plans and in users' limit files.
constexpr std::array<const char*, kPurposeCount> kPurposeNames = {
    "runtime",  "metadata",   "weights",     "activations", "workspace", "logits",
    "sessions", "cache_data", "cache_slots", "cache_index", "asides",    "frames",
    "schemas",  "drafts",     "recurrent",   "checkpoints"};

// Who owns each byte of an arena. Padding is charged to the buffer that it follows.
class Ledger {
 public:
  constexpr void charge(Purpose purpose, uint64_t bytes) {
    uint64_t& account = bytes_[static_cast<size_t>(purpose)];
    account = saturating_add(account, bytes);
    total_bytes_ = saturating_add(total_bytes_, bytes);
  }

  constexpr uint64_t bytes(Purpose purpose) const { return bytes_[static_cast<size_t>(purpose)]; }
  constexpr uint64_t total_bytes() const { return total_bytes_; }
  constexpr uint64_t cache_bytes() const {
    return saturating_add(saturating_add(bytes(Purpose::cache_data), bytes(Purpose::cache_slots)),
                          saturating_add(bytes(Purpose::cache_index), bytes(Purpose::recurrent)));
  }

  constexpr bool operator==(const Ledger&) const = default;

 private:
  std::array<uint64_t, kPurposeCount> bytes_{};
  uint64_t total_bytes_ = 0;
};

}  // namespace thimble
