#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "format/transfer.h"
#include "thimble/thimble.h"

namespace thimble::vision {

// Where each frame of an endless stream lies. A frame's length changes only with the digits of its
// time, so a few runs of equal frames describe them all. If the lengths keep changing, the oldest
// runs after the anchor's are forgotten.
class FrameLog {
 public:
  uint64_t frames() const { return stats.frames; }

  // Adds a frame that ends at this position.
  void add(uint64_t end);

  // Of a forgotten frame, it gives the start of the next that is known.
  uint64_t start_of(uint64_t frame) const;

  struct Place {
    uint64_t frame = THIMBLE_NO_FRAME;
    uint64_t tokens_to_end = 0;  // Of the frame, from the position asked about.
  };
  Place locate(uint64_t position) const;

  // The format has the flag among its fields. Version 1 has zero there.
  void transfer(Transfer& transfer, uint32_t& tile_follows);

  struct {
    uint64_t frames = 0;
    uint64_t skipped_frames = 0;
    uint64_t latest_milliseconds = 0;
    uint64_t retired_specials = 0;
  } stats;

 private:
  static constexpr uint32_t kMostRuns = 16;

  struct Run {
    uint64_t first_frame = 0;
    uint64_t start = 0;
    uint64_t frames = 0;
    uint64_t frame_tokens = 0;

    uint64_t end() const { return start + frames * frame_tokens; }
    uint64_t end_frame() const { return first_frame + frames; }
  };
  std::span<const Run> runs() const { return {runs_.data(), run_count_}; }
  uint64_t end() const { return runs().empty() ? 0 : runs().back().end(); }

  std::array<Run, kMostRuns> runs_{};
  uint32_t run_count_ = 0;
};

}  // namespace thimble::vision
