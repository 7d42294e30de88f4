#pragma once

#include <atomic>
#include <cstdint>

#include "arena/arena.h"
#include "format/model_file.h"
#include "platform/spin_lock.h"
#include "thimble/thimble.h"

namespace thimble {

// Reads the tables that stay on storage, a strip at a time. Read through a mapping, a table would
// become resident bit by bit. Each block is verified when it is first needed, so that loading need
// not read them all. Any thread may use it.
class PagedTables {
 public:
  static constexpr uint64_t kChargedBytes = 192;

  // The tables are the matrices that `resident` does not have at hand.
  PagedTables(Arena& arena, const ModelFile& resident);
  void borrow(const thimble_file& file) { file_ = file; }

  // Calls use(matrix) with the one strip that has this row, unless that cannot be read.
  template <class Use>
  void use_strip(uint32_t matrix_index, uint32_t row, const Use& use) {
    const platform::SpinLock lock(lock_);
    if (const Matrix strip = read_strip(matrix_index, row); strip.data != nullptr) use(strip);
  }

  // Why any strip could not be read, since it was last asked.
  Status take_failure();

 private:
  static constexpr uint64_t kNothing = UINT64_MAX;

  Matrix read_strip(uint32_t matrix_index, uint32_t row);
  Status fetch(uint64_t offset, uint32_t bytes);

  const ModelFile& model_;
  thimble_file file_{};
  uint8_t* buffer_;                      // A strip, or a block while it is verified.
  uint64_t buffered_offset_ = kNothing;  // Of that strip. A token's next row is often in it too.
  uint32_t buffered_bytes_ = 0;
  bool* verified_;  // For each block.
  Status failure_;
  std::atomic<uint32_t> lock_{0};
};

}  // namespace thimble
