#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace thimble::host {

// A share of the memory that the machine and its control groups can give. The system itself would
// promise more than it has, and kill the process later.
class Claim {
 public:
  explicit Claim(uint64_t bytes);  // Throws a Failure unless there is room.
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_;
};

uint64_t unclaimed_bytes();

// For the whole huge pages within it. One over an end would make memory beyond it resident.
void prefer_huge_pages(void* data, size_t bytes);

// Memory fit for an arena, on huge pages where the system grants them.
class Block {
 public:
  explicit Block(uint64_t bytes);
  std::span<std::byte> span() const { return {data_.get(), static_cast<size_t>(claim_.bytes())}; }

 private:
  Claim claim_;
  std::unique_ptr<std::byte, void (*)(void*)> data_;
};

// The most that this process has had resident, or zero where the system does not say.
uint64_t peak_resident_bytes();

}  // namespace thimble::host
