// Which idle sessions are parked, and how deeply.
#pragma once

#include <cstdint>

#include "arena/checked.h"
#include "thimble/thimble.h"

namespace thimble::store {

// A level is a set of these two.
static_assert(THIMBLE_PARK_HYBRID == (THIMBLE_PARK_LOSSLESS | THIMBLE_PARK_PRECISION));

constexpr thimble_parking with_defaults(thimble_parking parking) {
  const auto fill = []<class T>(T& field, uint64_t usual) {
    if (field == 0) field = static_cast<T>(usual);
  };
  constexpr uint64_t kMinute = 60'000;
  fill(parking.level, THIMBLE_PARK_LOSSLESS);
  fill(parking.idle_milliseconds, kMinute / 2);
  fill(parking.least_bytes, 256 * kKiB);
  fill(parking.busy_uses, 8);
  fill(parking.use_half_life_milliseconds, kMinute);
  fill(parking.old_milliseconds, 5 * kMinute);
  fill(parking.very_old_milliseconds, 30 * kMinute);
  fill(parking.large_bytes, 16 * kMiB);
  fill(parking.step_bytes, kMiB);
  return parking;
}

struct Idleness {
  uint64_t milliseconds = 0;
  uint32_t uses = 0;  // When it was last used.
  uint64_t bytes = 0;
};

constexpr uint32_t recent_uses(const thimble_parking& parking, const Idleness& session) {
  const uint64_t halvings = session.milliseconds / parking.use_half_life_milliseconds;
  return halvings < 32 ? session.uses >> halvings : 0;
}

constexpr int32_t level_by_age_and_size(const thimble_parking& parking, const Idleness& session) {
  const bool old = session.milliseconds >= parking.old_milliseconds;
  const bool large = session.bytes >= parking.large_bytes;
  if ((old && large) || session.milliseconds >= parking.very_old_milliseconds)
    return THIMBLE_PARK_HYBRID;
  return old || large ? THIMBLE_PARK_PRECISION : THIMBLE_PARK_LOSSLESS;
}

constexpr int32_t level_due(const thimble_parking& parking, const Idleness& session) {
  if (session.milliseconds < parking.idle_milliseconds || session.bytes < parking.least_bytes ||
      recent_uses(parking, session) >= parking.busy_uses) {
    return THIMBLE_PARK_NONE;
  }
  return parking.level == THIMBLE_PARK_AUTO ? level_by_age_and_size(parking, session)
                                            : parking.level;
}

}  // namespace thimble::store
