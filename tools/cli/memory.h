#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace thimble::cli {

// Memory fit for an arena, on huge pages where the system grants them.
class Block {
 public:
  explicit Block(uint64_t bytes);
  std::span<std::byte> span() const { return {data_.get(), bytes_}; }

 private:
  std::unique_ptr<std::byte, void (*)(void*)> data_;
  size_t bytes_;
};

// The most that this process has had resident, or zero where the system does not say.
uint64_t peak_resident_bytes();

}  // namespace thimble::cli
