#pragma once

#include <cstdint>

namespace thimble {

// The public header repeats these values as thimble_code.
enum class Code : int32_t {
  ok = 0,
  invalid_argument = 1,
  io = 2,
  not_a_model = 3,
  truncated = 4,
  corrupt = 5,
  unsupported = 6,
  misaligned = 7,
  budget = 8,
  limit = 9,
  wrong_state = 10,
  not_finite = 11,
  not_found = 12,
  mismatch = 13,
};

// A failure carries figures instead of formatted text, so a device needs no printf to report it.
struct [[nodiscard]] Status {
  Code code = Code::ok;
  const char* reason = "";  // A string literal: one lower-case clause that names the cause.
  uint64_t needed = 0;      // In bytes, unless the reason names another unit.
  uint64_t available = 0;

  constexpr bool ok() const { return code == Code::ok; }
};

// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  constexpr Result(const T& value) : value_(value) {}   // NOLINT(google-explicit-constructor)
  constexpr Result(Status status) : status_(status) {}  // NOLINT(google-explicit-constructor)

  constexpr bool ok() const { return status_.ok(); }
  constexpr Status status() const { return status_; }
  constexpr const T& operator*() const { return value_; }
  constexpr const T* operator->() const { return &value_; }

 private:
  Status status_;
  T value_{};
};

}  // namespace thimble

#define THIMBLE_TRY(expression)                                                  \
  do {                                                                           \
    if (const ::thimble::Status tried = (expression); !tried.ok()) return tried; \
  } while (false)
