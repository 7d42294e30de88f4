#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <vector>

#include "tools/chat/jinja/error.h"

namespace thimble::jinja {

struct Limits {
  uint64_t steps = 1 << 21;  // One is a node of the template, an item of a list, or 16 bytes read.
  uint64_t bytes = 1 << 26;
};

// Holds a rendering's values, and counts its work. Nothing is freed before the end, so values need
// no destructors, may share their parts, and may even form cycles.
class Heap {
 public:
  // `admit` is told the new total before memory is taken, and may throw.
  explicit Heap(const Limits& limits = {}, std::function<void(uint64_t bytes)> admit = {})
      : limits_(limits), admit_(std::move(admit)) {}

  template <class T>
  T* take(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignmentBytes);
    return static_cast<T*>(take_bytes(uint64_t{count} * sizeof(T)));
  }
  template <class T>
  T* make(const T& value) {
    return new (take<T>(1)) T(value);
  }
  void charge(uint64_t bytes);  // For memory that is held elsewhere.

  void spend(uint64_t steps) {
    spent_steps_ += steps;
    if (spent_steps_ > limits_.steps) refuse("it takes too much work");
  }
  void scan(uint64_t bytes) { spend(1 + bytes / 16); }

  // One level of recursion, in the template or in a value.
  class Level {
   public:
    explicit Level(Heap& heap) : heap_(heap) {
      heap.spend(1);
      if (heap.levels_ == kMostLevels) refuse("it recurses too deeply");
      ++heap.levels_;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --heap_.levels_; }

   private:
    Heap& heap_;
  };

 private:
  static constexpr size_t kAlignmentBytes = 8;
  static constexpr uint32_t kMostLevels = 512;

  void* take_bytes(uint64_t bytes);
  std::byte* add_block(uint64_t bytes);

  Limits limits_;
  std::function<void(uint64_t)> admit_;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::byte* free_ = nullptr;
  uint64_t free_bytes_ = 0;
  uint64_t held_bytes_ = 0;
  uint64_t spent_steps_ = 0;
  uint32_t levels_ = 0;
};

}  // namespace thimble::jinja
