// How a fuzzer or the soak reports a broken promise: at once, and without the heap.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "thimble/thimble.h"

namespace thimble::testing {

inline void expect(bool holds, const char* promise) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "broken promise: %s\n", promise));
  std::abort();
}

inline void expect_ok(const thimble_status& status) {
  expect(status.code == THIMBLE_OK, status.reason);
}

// Says whether the call worked.
inline bool worked(const thimble_status& status) {
  expect(status.code == THIMBLE_OK || status.reason[0] != '\0', "a refusal has a reason");
  return status.code == THIMBLE_OK;
}

}  // namespace thimble::testing
