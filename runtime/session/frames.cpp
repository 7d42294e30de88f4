#include "runtime/session/frames.h"

#include <algorithm>

#include "runtime/compute/bisect.h"
#include "runtime/session/quota.h"
#include "runtime/state/kv/eviction_rule.h"

namespace thimble::session {

Result<thimble_frame_report> Frames::begin(const thimble_frame& frame) {
  const bool first = count() == 0;
  if (first && stream_.history().end() > 0)
    return Status{Code::wrong_state, "the session holds a chat or a text, and cannot take frames"};
  prompt::TokenQueue& queue = stream_.queue();
  const auto start_frame = [&] {
    queue.reader().start_frame(frame.milliseconds, first, vision::VisionState::kFrameKey);
  };
  if (first) start_frame();
  const uint64_t anchor_tokens = first ? queue.skip_all() : 0;
  THIMBLE_TRY(stream_.check_fit(stream_.cache().pins_with({0, anchor_tokens})));
  stream_.end_fork();

  const uint64_t start = platform::now_nanoseconds();
  thimble_frame_report report =
      stream_.vision().encode_frame(stream_.context().encoder, frame, stream_.cancelled);
  report.encoding_nanoseconds = platform::now_nanoseconds() - start;
  if (report.work == THIMBLE_FRAME_CANCELLED) return report;
  log().stats.latest_milliseconds = frame.milliseconds;
  if (report.work == THIMBLE_FRAME_SKIPPED) {
    ++log().stats.skipped_frames;
    return report;
  }

  THIMBLE_TRY(stream_.pin(0, anchor_tokens));
  if (!first) protect(count() + 1);
  start_frame();
  queue.resume();
  return report;
}

thimble_frame_report Frames::finish(thimble_frame_report report) {
  log().add(stream_.position());
  report.evicted_slots = stream_.take_evictions();
  return report;
}

Status Frames::require_latest() const {
  if (count() == 0) return {Code::wrong_state, "there is no frame to ask about yet"};
  if (stream_.vision().has_frame()) return {};
  return {Code::not_found, "the session was saved by an earlier release, without its latest frame"};
}

void Frames::protect(uint64_t end_frame) {
  const Context& context = stream_.context();
  uint64_t frames = end_frame - 1;  // After the anchor.
  uint64_t window_start = 0;
  if (context.settings.window_frames > 0 && frames > context.settings.window_frames) {
    frames = context.settings.window_frames;
    window_start = log().start_of(end_frame - frames);
  }

  const uint32_t specials = frame_specials(*context.model.model().vision());
  const uint32_t cap = context.settings.special_tokens > 0
                           ? context.settings.special_tokens
                           : cache_tokens_of(context.cache_shape) / kv::kSlotsPerSpecial;
  const auto protecting = [&](uint64_t latest) {
    return kv::FrameBounds{window_start,
                           latest > 0 ? log().start_of(end_frame - latest) : UINT64_MAX,
                           latest * specials};
  };
  const auto fit = [&](uint64_t latest) { return stream_.cache().can_keep(protecting(latest)); };
  const uint64_t kept = last_passing<uint64_t>(0, std::min<uint64_t>(frames, cap / specials), fit);
  stream_.cache().set_frames(protecting(kept));
  log().stats.retired_specials = (frames - kept) * specials;
}

thimble_frame_stats Frames::statistics() const {
  if (count() == 0) return {};
  const auto& stats = log().stats;
  return {.frames = stats.frames,
          .skipped_frames = stats.skipped_frames,
          .latest_milliseconds = stats.latest_milliseconds,
          .protected_specials = stream_.cache().pins().frames().protected_slots,
          .retired_specials = stats.retired_specials};
}

Result<kv::Range> Frames::positions_of(uint64_t frame) const {
  if (frame >= count()) return Status{Code::not_found, "the stream has no such frame"};
  return kv::Range{log().start_of(frame), log().start_of(frame + 1)};
}

void Frames::locate(thimble_slot& slot) const {
  slot.frame = THIMBLE_NO_FRAME;
  if (count() == 0) return;
  const vision::FrameLog::Place place = log().locate(slot.position);
  slot.frame = place.frame;
  if (slot.kind != THIMBLE_KIND_PATCH || place.frame == THIMBLE_NO_FRAME) return;
  const schema::Vision& vision = *stream_.context().model.model().vision();
  const uint32_t tile_tokens = TileShape(*vision.encoder()).tokens();
  const uint64_t token = tile_tokens + vision.format()->closing()->size() - place.tokens_to_end;
  // Callers index by it, and a forged snapshot may call any slot a patch.
  slot.tile_token = static_cast<uint32_t>(std::min<uint64_t>(token, tile_tokens - 1));
}

void Frames::transfer(Transfer& transfer) {
  stream_.vision().transfer(transfer);
  if (count() == 0) return;
  const uint64_t end = log().start_of(count());
  transfer.check(end == stream_.history().end() && end == stream_.position());
  transfer.check(stream_.cache().hot_start() < end);  // A question goes on from the last hot page.
}

}  // namespace thimble::session
