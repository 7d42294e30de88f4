#include "runtime/compute/pipeline.h"

#include "platform/spin_lock.h"
#include "runtime/compute/matmul.h"

namespace thimble {
namespace {

// Lanes start at multiples of this, which fill the kernels' tiles.
constexpr uint32_t kTokenStep = 8;

// A pipeline runs at its slowest thread's pace. When one is much slower, as on a shared core, it is
// better that they take over each other's work, so the pipeline rests for a while.
constexpr uint64_t kLeastBusyPercent = 82;
constexpr uint8_t kRestingBatches = 3;

uint32_t first_token_of(uint32_t lane, const Engine& engine, uint32_t tokens) {
  const uint32_t lanes = engine.workers->threads();
  return lane < lanes ? (tokens * lane / lanes + kTokenStep / 2) / kTokenStep * kTokenStep : tokens;
}

}  // namespace

uint32_t Pipeline::most_lane_tokens(const Engine& engine, uint32_t tokens) {
  const uint32_t lanes = engine.workers->threads();
  if (lanes == 1 || lanes > kMostLanes || tokens < lanes * Matmul::kLeastGroupTokens) return 0;
  uint32_t most = 0;
  for (uint32_t lane = 0; lane < lanes; ++lane)
    most = std::max(
        most, first_token_of(lane + 1, engine, tokens) - first_token_of(lane, engine, tokens));
  return most;
}

bool Pipeline::admits(const Engine& engine, uint64_t lane_bytes) {
  if (engine.lanes_for(lane_bytes) < engine.workers->threads()) return false;
  if (resting_batches_ == 0) return true;
  --resting_batches_;
  return false;
}

void Pipeline::finish(const Run& run) {
  has_run_ = true;
  const uint64_t nanoseconds = platform::now_nanoseconds() - run.start_nanoseconds;
  const uint64_t lanes = run.engine.workers->threads();
  if (may_rest_ && 100 * run.busy_nanoseconds < kLeastBusyPercent * lanes * nanoseconds)
    resting_batches_ = kRestingBatches;
  // The operations share the time that has passed, waiting included, as they do job by job.
  run.engine.profile.add(run.profile, static_cast<double>(nanoseconds) /
                                          static_cast<double>(run.busy_nanoseconds + 1));
}

Pipeline::Lane::Lane(Run& run, uint32_t index)
    : run_(run),
      index_(index),
      first_token_(first_token_of(index, run.engine, run.tokens)),
      end_token_(first_token_of(index + 1, run.engine, run.tokens)),
      engine_{run.engine.kernels, &own_thread_, run.engine.lane_workspace(index, 1),
              run.engine.lane_stride_bytes(1), run.engine.tables} {
  engine_.profile.enabled = run.engine.profile.enabled;
}

Pipeline::Lane::~Lane() {
  const platform::SpinLock lock(run_.lock);
  run_.busy_nanoseconds += platform::now_nanoseconds() - start_nanoseconds_ - waiting_nanoseconds_;
  run_.profile.add(engine_.profile, 1);
}

void Pipeline::Lane::await_turn() {
  const auto has_turn = [&] {
    return index_ == 0 ||
           run_.progress[index_ - 1].stages.load(std::memory_order_acquire) > stages_;
  };
  if (has_turn()) return;
  const uint64_t start_nanoseconds = platform::now_nanoseconds();
  platform::spin_until(has_turn);
  waiting_nanoseconds_ += platform::now_nanoseconds() - start_nanoseconds;
}

}  // namespace thimble
