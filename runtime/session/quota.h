// A session's quota of the pool, in the units that a config uses.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/compute/bisect.h"
#include "runtime/state/kv/pins.h"

namespace thimble::session {

// The sizes that a session's quota may have, in chunks.
class Quotas {
 public:
  Quotas(const kv::Shape& shape, uint32_t sessions)
      : shape_(shape),
        // The pool numbers the chunks of all sessions in 32 bits.
        most_(std::max(least(), std::min(shape_.most_useful_chunks(), INT32_MAX / sessions))) {}

  uint32_t least() const { return shape_.least_chunks; }
  uint32_t most() const { return most_; }
  const kv::Shape& any_shape() const { return shape_; }  // For what no quota changes.
  kv::Shape shape(uint32_t chunks) const { return shape_.with_chunks(chunks); }

  template <class Test>
  uint32_t smallest(const Test& passes) const {
    const auto fails = [&](uint32_t chunks) { return !passes(shape(chunks)); };
    return last_passing(least() - 1, most_ - 1, fails) + 1;
  }

 private:
  kv::Shape shape_;
  uint32_t most_;
};

// The tokens that a cache of this shape holds before anything is evicted.
uint32_t cache_tokens_of(const kv::Shape& shape);

// The cache_bytes that give this many sessions, and no store, a cache of this shape.
uint64_t cache_bytes_of(const kv::Shape& shape, uint32_t sessions);

// The least cache_bytes from which on every cache could hold these pins.
uint64_t cache_bytes_for(const kv::Pins& pins, const kv::Shape& shape, uint32_t sessions);

}  // namespace thimble::session
