// What the library needs from the system that it runs on, apart from workers and files.
#pragma once

#include <cstdint>

namespace thimble::platform {

// A clock that never goes back. It feeds statistics and bounds spinning; results never read it.
uint64_t now_nanoseconds();

// The time of day, for reports. Zero where there is none.
uint64_t unix_seconds();

void log_line(const char* text);

// Logs a broken invariant of ours and stops. Bad input never comes here: it earns a Status.
[[noreturn]] void abort_with(const char* text);

// Lets another thread have this core.
void yield();

// What the machine, or the container, can still give this process.
uint64_t spare_memory_bytes();

// How many threads are worth running: fast physical cores, within affinity and quota.
uint32_t default_threads();

}  // namespace thimble::platform

#define THIMBLE_ASSERT(condition) \
  ((condition) ? void() : ::thimble::platform::abort_with("thimble: broken invariant: " #condition))
