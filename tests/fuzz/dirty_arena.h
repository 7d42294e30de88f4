#pragma once

#include <cstring>
#include <memory>
#include <new>

#include "thimble/thimble.h"

namespace thimble::testing {

// An unoptimized vector would spend most of a fuzzer's time on filling it, a byte at a time.
class DirtyArena {
 public:
  explicit DirtyArena(size_t bytes) : memory_(operator new(bytes, kAlignment)), bytes_(bytes) {
    std::memset(data(), 0xA5, bytes);
  }

  void* data() const { return memory_.get(); }
  size_t size() const { return bytes_; }

 private:
  static constexpr std::align_val_t kAlignment{THIMBLE_ALIGNMENT};

  struct Delete {
    void operator()(void* memory) const { operator delete(memory, kAlignment); }
  };

  std::unique_ptr<void, Delete> memory_;
  size_t bytes_;
};

}  // namespace thimble::testing
