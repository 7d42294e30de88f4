// The memory and the work that compiling an expression may take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <new>
#include <span>

#include "arena/checked.h"

namespace thimble::regex {

enum class Fault : uint8_t { none, syntax, too_complex, no_room };

// It keeps the first fault. From then on nothing grows.
class Workspace {
 public:
  static constexpr uint32_t kAlignment = 8;

  explicit Workspace(std::span<uint8_t> memory) : memory_(memory) {}

  bool ok() const { return fault_ == Fault::none; }
  Fault fault() const { return fault_; }
  uint32_t peak_bytes() const { return peak_bytes_; }
  uint32_t steps() const { return steps_; }
  uint8_t* start() const { return memory_.data(); }

  void fail(Fault fault) { fault_ = ok() ? fault : fault_; }
  void count_steps(size_t steps) {
    if (ok()) steps_ += static_cast<uint32_t>(std::min<size_t>(steps, kMaxSteps));
    if (steps_ >= kMaxSteps) fail(Fault::too_complex);
  }

  uint32_t aligned_end() const { return round_up(used_bytes_, kAlignment); }
  bool move_end(uint32_t bytes) {
    if (bytes > memory_.size()) fail(Fault::no_room);
    if (!ok()) return false;
    used_bytes_ = bytes;
    peak_bytes_ = std::max(peak_bytes_, bytes);
    return true;
  }

 private:
  static constexpr uint32_t kMaxSteps = 1U << 24U;

  std::span<uint8_t> memory_;  // Its size is a multiple of the alignment.
  uint32_t used_bytes_ = 0;
  uint32_t peak_bytes_ = 0;
  uint32_t steps_ = 0;
  Fault fault_ = Fault::none;
};

// Only the one that was made last can grow.
template <class T>
class Stack {
 public:
  explicit Stack(Workspace& workspace) : workspace_(workspace), offset_(workspace.aligned_end()) {}

  uint32_t size() const { return size_; }
  T* begin() const { return reinterpret_cast<T*>(workspace_.start() + offset_); }
  T* end() const { return begin() + size_; }
  T& operator[](uint32_t index) const { return begin()[index]; }
  std::span<T> from(uint32_t index) const { return {begin() + index, end()}; }

  bool push(T item) {
    if (!workspace_.move_end(offset_ + (size_ + 1) * uint32_t{sizeof(T)})) return false;
    new (begin() + size_++) T(item);
    return true;
  }
  void insert(uint32_t index, T item) {
    if (!push(item)) return;
    std::copy_backward(begin() + index, end() - 1, end());
    begin()[index] = item;
    workspace_.count_steps(size_ - index);
  }
  void cut(uint32_t size) {
    size_ = std::min(size_, size);
    workspace_.move_end(offset_ + size_ * uint32_t{sizeof(T)});
  }

 private:
  Workspace& workspace_;
  uint32_t offset_;
  uint32_t size_ = 0;
};

}  // namespace thimble::regex
