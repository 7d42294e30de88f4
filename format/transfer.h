#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "platform/status.h"

namespace thimble {

// Moves state to somewhere, or back. One function per class lists its fields for both directions,
// so that a writer and its reader cannot disagree. The first failure sticks, and later reads give
// zeros.
class Transfer {
 public:
  enum class Direction : uint8_t { write, read };

  bool reading() const { return direction_ == Direction::read; }
  bool ok() const { return status_.ok(); }
  Status status() const { return status_; }

  template <class T>
  void array(T* items, size_t count) {
    static_assert(std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>);
    const std::span bytes(reinterpret_cast<uint8_t*>(items), count * sizeof(T));
    if (ok()) status_ = move(bytes);
    if (!ok() && reading()) std::memset(bytes.data(), 0, bytes.size());
  }

  template <class... T>
  void operator()(T&... values) {
    (array(&values, 1), ...);
  }

  // What has been read passed its checksum, but is trusted no further than this checks it.
  bool check(bool holds) {
    if (ok() && !holds) status_ = {Code::corrupt, "the snapshot contradicts itself"};
    return ok();
  }

 protected:
  explicit Transfer(Direction direction) : direction_(direction) {}
  ~Transfer() = default;

 private:
  virtual Status move(std::span<uint8_t> bytes) = 0;

  Status status_;
  Direction direction_;
};

}  // namespace thimble
