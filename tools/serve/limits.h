// What a client may send. docs/limits.md states each of these.
#pragma once

#include <cstdint>

#include "tools/typed/json_extent.h"

namespace thimble::serve {

constexpr uint64_t kMostHeadBytes = 32 << 10;
constexpr uint64_t kDefaultBodyBytes = 16 << 20;

constexpr typed::JsonLimits kBodyLimits = {.nesting = 128, .values = 1 << 18, .members = 1024};
constexpr uint32_t kMostPictures = 64;
constexpr uint64_t kMostPixels = 1 << 25;  // Of all the pictures in a request.

// All requests together may hold this much outside the arena, or one may hold whatever it needs.
constexpr uint64_t kAllowanceBytes = 256 << 20;
// A body is also held parsed, as messages and as a transcript.
constexpr uint64_t kChargePerBodyByte = 4;

// Connections beyond those that the queue and the active sessions account for.
constexpr uint32_t kSpareConnections = 64;

}  // namespace thimble::serve
