#pragma once

#include <cstdint>
#include <optional>

#include "tools/host/stopwatch.h"
#include "tools/serve/scheduling/job.h"
#include "tools/serve/scheduling/session_index.h"

namespace thimble::host::serve {

// A job as the scheduler knows it. It may take several turns, each in a session that is opened
// anew.
struct Task {
  explicit Task(Job::Loan lent) : job(std::move(lent)), work_bytes(job->request.prompt_bytes) {}

  // A request that has had a choice or a turn is never turned away, or that work would be lost.
  bool is_newcomer() const { return turns == 0 && job->request.choice == 0; }

  Job::Loan job;
  bool reviewed = false;  // By the scheduler's thread, which then sets these two.
  uint64_t scope = 0;
  uint64_t work_bytes;  // Of its prompt, less what seems to be cached.
  Stopwatch waiting;

  uint32_t turns = 0;
  uint32_t restarts = 0;
  uint64_t attempt_steps = 0;      // Of its earlier turns, since it last started afresh.
  uint64_t turn_steps = 1;         // It is not preempted before it has had so many.
  uint64_t most_reply_tokens = 0;  // Of any turn.
  Outcome outcome;

  // Of this turn.
  SessionIndex::Lease lease;
  bool reads_ahead = false;  // It computes its prompt alone, to leave a copy for the next job.
  bool left_copy = false;
  api::Session session;
  uint64_t start_tokens = 0;
  std::optional<thimble_session_stats> start_stats;  // Once its reply has been asked for.
  uint64_t steps = 0;
  bool exact = true;
  int32_t state = THIMBLE_STATE_READING;
};

}  // namespace thimble::host::serve
