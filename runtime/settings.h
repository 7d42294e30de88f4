#pragma once

#include <cstdint>

#include "format/model_file.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "runtime/cache/shape.h"
#include "thimble/thimble.h"

namespace thimble {

constexpr uint32_t kMaxSessions = 1024;
constexpr uint32_t kMaxStoredSessions = 65536;
constexpr uint32_t kMaxBatchTokens = 4096;
constexpr uint32_t kMaxHistoryTokens = 1U << 24U;
constexpr uint32_t kMaxSchemaBytes = THIMBLE_MAX_SCHEMA_BYTES;

// A thimble_config that has been checked, with its defaults filled in.
struct Settings {
  static Result<Settings> from(const thimble_config& config, const ModelFile& model);

  cache::Options cache;
  uint32_t sessions = 0;
  uint32_t stored_sessions = 0;  // Zero without a store.
  uint32_t batch_tokens = 0;
  uint32_t history_tokens = 0;
  uint32_t window_frames = 0;
  uint32_t special_tokens = 0;  // Zero leaves it to the cache's size.
  uint64_t sight_transfer_bytes = 0;
  uint32_t schema_bytes = 0;
  uint32_t threads = 0;  // Zero leaves it to the platform.
  const kernels::KernelSet* kernels = nullptr;
  bool in_place = false;
};

// A set that this CPU can run. A null name means the fastest.
Result<const kernels::KernelSet*> find_kernels(const char* name);

}  // namespace thimble
