// What the server holds and has done, at one moment. None of it is any client's text.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "thimble/thimble.h"
#include "tools/host/model/draft_counts.h"

namespace thimble::host::serve {

struct CacheMetrics {
  int32_t state = THIMBLE_STATE_IDLE;
  uint64_t tokens = 0;
  std::vector<thimble_cache_stats> layers;
};

struct Totals {
  uint64_t finished = 0;
  uint64_t abandoned = 0;
  uint64_t preempted = 0;
  uint64_t continued = 0;
  uint64_t copied = 0;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t reply_tokens = 0;
  uint64_t evicted_slots = 0;
  DraftCounts drafts;
  uint64_t steps = 0;
  uint64_t session_steps = 0;
  double step_seconds = 0;
  uint64_t first_tokens = 0;
  double first_token_seconds = 0;
};

struct Metrics {
  Totals totals;
  thimble_store_stats store{};
  uint64_t active = 0;
  uint64_t queued = 0;
  uint64_t preparing = 0;
  std::vector<CacheMetrics> caches;  // Of the active sessions, or else of the last one to end.
};

// In Prometheus's text format. Responses are counted by HTTP status.
std::string metrics_text(const thimble_plan& plan, const Metrics& metrics,
                         const std::map<int, uint64_t>& responses);

// What the page draws.
std::string status_json(const std::string& model_name, const thimble_plan& plan,
                        const Metrics& metrics);

}  // namespace thimble::host::serve
