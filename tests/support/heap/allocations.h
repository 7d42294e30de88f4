// Counts a program's allocations, on every thread. Only a program that links this is hooked.
#pragma once

#include <cstdint>

namespace thimble::testing {

bool counts_allocations();  // False if this C library cannot be hooked.
uint32_t allocation_count();

template <class Body>
uint32_t allocations_in(const Body& body) {
  const uint32_t before = allocation_count();
  body();
  return allocation_count() - before;
}

}  // namespace thimble::testing
