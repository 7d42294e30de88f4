#include <doctest/doctest.h>

#include <array>
#include <memory>

#include "thimble/thimble.h"

namespace {

TEST_CASE("the public self-check passes, and refuses what it cannot use") {
  constexpr size_t kBytes = THIMBLE_SELFCHECK_BYTES;
  struct alignas(THIMBLE_ALIGNMENT) Scratch : std::array<char, kBytes + 1> {};
  const auto scratch = std::make_unique<Scratch>();
  char* data = scratch->data();
  thimble_selfcheck_report report = THIMBLE_INIT(thimble_selfcheck_report);

  const thimble_status small = thimble_selfcheck(nullptr, data, kBytes - 1, &report);
  CHECK(small.code == THIMBLE_ERROR_BUDGET);
  CHECK(small.needed == kBytes);
  CHECK(thimble_selfcheck(nullptr, data + 1, kBytes, &report).code == THIMBLE_ERROR_MISALIGNED);
  CHECK(thimble_selfcheck(nullptr, nullptr, kBytes, &report).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(thimble_selfcheck(nullptr, data, kBytes, nullptr).code == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(thimble_selfcheck("abacus", data, kBytes, &report).code == THIMBLE_ERROR_UNSUPPORTED);

  REQUIRE(thimble_selfcheck(nullptr, data, kBytes, &report).code == THIMBLE_OK);
  CHECK(report.wrong_kernel == nullptr);
  CHECK(report.comparisons > 0);
}

}  // namespace
