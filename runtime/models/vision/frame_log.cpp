#include "runtime/models/vision/frame_log.h"

#include <algorithm>

#include "arena/checked.h"

namespace thimble::vision {

void FrameLog::add(uint64_t end) {
  const uint64_t start = this->end();
  if (runs().empty() || runs().back().frame_tokens != end - start) {
    if (run_count_ == kMostRuns) {
      std::shift_left(runs_.begin() + 1, runs_.end(), 1);
      --run_count_;
    }
    runs_[run_count_++] = {stats.frames, start, 0, end - start};
  }
  ++runs_[runs().size() - 1].frames;
  ++stats.frames;
}

uint64_t FrameLog::start_of(uint64_t frame) const {
  for (const Run& run : runs()) {
    if (frame < run.end_frame())
      return run.start + (frame - std::min(frame, run.first_frame)) * run.frame_tokens;
  }
  return end();
}

FrameLog::Place FrameLog::locate(uint64_t position) const {
  for (const Run& run : runs()) {
    if (position < run.start || position >= run.end()) continue;
    const uint64_t offset = position - run.start;
    return {run.first_frame + offset / run.frame_tokens,
            run.frame_tokens - offset % run.frame_tokens};
  }
  return {};
}

void FrameLog::transfer(Transfer& transfer, uint32_t& tile_follows) {
  transfer(stats, run_count_, tile_follows);
  transfer.check(tile_follows <= std::min<uint64_t>(stats.frames, 1));
  if (!transfer.check(run_count_ <= kMostRuns && (run_count_ > 0) == (stats.frames > 0)))
    run_count_ = 0;
  transfer.array(runs_.data(), runs().size());

  // Forgotten runs leave gaps.
  Run before;
  for (const Run& run : runs()) {
    transfer.check(run.frames > 0 && run.frame_tokens > 0 && run.start >= before.end() &&
                   run.first_frame >= before.end_frame() && run.first_frame <= run.start &&
                   fits(run.start, saturating_multiply(run.frames, run.frame_tokens), INT64_MAX));
    before = run;
  }
  transfer.check(before.end_frame() == stats.frames);
}

}  // namespace thimble::vision
