#pragma once

#include <cstdint>

#include "runtime/session/stream.h"

namespace thimble::session {

// Puts video frames into an idle stream's queue, and tells the cache which of them to keep.
class Frames {
 public:
  explicit Frames(Stream& stream) : stream_(stream) {}

  uint64_t count() const { return stream_.vision().frames(); }

  // Encodes a frame, and queues its tokens if the report gives it a number. Once those have been
  // computed, finish() completes the report.
  Result<thimble_frame_report> begin(const thimble_frame& frame);
  thimble_frame_report finish(thimble_frame_report report);

  Status require_latest() const;  // For a question about that frame alone.

  // Moves the window up to `end_frame`, and protects the special tokens of as many of the frames
  // before that as may be.
  void protect(uint64_t end_frame);

  thimble_frame_stats statistics() const;
  Result<kv::Range> positions_of(uint64_t frame) const;
  void locate(thimble_slot& slot) const;  // Fills in its frame and tile token.
  void transfer(Transfer& transfer);

 private:
  vision::FrameLog& log() const { return stream_.vision().log(); }

  Stream& stream_;
};

}  // namespace thimble::session
