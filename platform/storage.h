#pragma once

#include <cstdint>
#include <span>

#include "platform/status.h"

namespace thimble::platform {

constexpr uint32_t kBanks = 2;

// Offsets and sizes of writes are multiples of this, the widest word that flash programs at once.
constexpr uint32_t kWriteAlignment = 32;

// Where a snapshot outlives the power. A save goes: erase a bank, write its body, write its head at
// offset 0, commit. Either each write is durable when it returns, or none shows before the commit.
class Storage {
 public:
  virtual Status erase(uint32_t bank) = 0;
  virtual Status write(uint32_t bank, uint64_t offset, std::span<const uint8_t> data) = 0;
  virtual Status commit(uint32_t bank) = 0;

  // Code::not_found if the bank holds nothing, and Code::truncated if it ends too soon.
  virtual Status read(uint32_t bank, uint64_t offset, std::span<uint8_t> out) = 0;

 protected:
  // Not virtual, which would make the library refer to operator delete.
  ~Storage() = default;
};

}  // namespace thimble::platform
