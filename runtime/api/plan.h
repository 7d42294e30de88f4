#pragma once

#include <cstdint>

#include "arena/ledger.h"
#include "format/model_file.h"
#include "platform/status.h"
#include "runtime/api/paging.h"
#include "runtime/api/settings.h"
#include "runtime/state/kv/shape.h"
#include "thimble/thimble.h"

namespace thimble {

// Every choice that sizes the arena.
struct Plan {
  LoadOptions load;
  session::Settings settings;
  Residency residency;
  uint32_t cache_chunks = 0;  // Each session's quota.
  uint32_t store_chunks = 0;  // For stored sessions, beside what the quotas leave free.
  uint32_t cache_tokens = 0;  // What a quota holds before anything is evicted.
  uint64_t draft_model_bytes = 0;
  uint64_t minimum_bytes = 0;
  bool remembers_patches = false;
  Ledger ledger;

  kv::Capacity pool_capacity(const kv::Shape& shape) const;
};

// Finds the largest cache that the config allows, by measuring the runtime's own layout. A config
// that names no size gets the default cache, or as much of it as `spare_bytes` allows.
Result<Plan> make_plan(const ModelFile& model, const thimble_config& config, uint64_t spare_bytes);

}  // namespace thimble
