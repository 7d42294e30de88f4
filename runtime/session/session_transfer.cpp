// Moving a session's state out of it, and back. docs/snapshots.md specifies the order.
#include "runtime/runtime.h"
#include "runtime/session/session.h"

namespace thimble {

void Session::transfer_history(Transfer& transfer, uint64_t tokens) {
  history_.transfer(transfer, tokens, runtime_.model().decoder().vocabulary());
}

void Session::transfer_stream(Transfer& transfer, uint64_t tokens) {
  transfer_history(transfer, tokens);
  cache_.transfer_index(transfer);
  if (!transfer.reading()) return;
  const uint64_t cached = cache_.position();
  if (transfer.check(history_.first() <= cached && cached <= history_.end() &&
                     !history_.has_patch(cached, history_.end())))
    resume_stream();
}

void Session::transfer(Transfer& transfer) {
  transfer_stream(transfer, history_.end());
  uint32_t in_turn = in_turn_ ? 1 : 0;
  uint32_t at_reply_opening = at_reply_opening_ ? 1 : 0;
  uint64_t approximate = approximate_ ? 1 : 0;
  transfer(in_turn, at_reply_opening, approximate, undo_floor_, stats_.prompt_tokens,
           stats_.reused_tokens, stats_.generated_tokens, stats_.computed_tokens, stats_.turns);
  in_turn_ = in_turn != 0;
  at_reply_opening_ = at_reply_opening != 0 && runtime_.model().model().chat() != nullptr;
  approximate_ = approximate != 0;
  sight_.transfer(transfer);
  if (sight_.frames() == 0) return;
  const uint64_t frames_end = sight_.log().start_of(sight_.frames());
  transfer.check(frames_end == history_.end() && frames_end == cache_.position());
  transfer.check(cache_.hot_start() < frames_end);  // A question goes on from the last hot page.
}

uint64_t Session::most_transfer_bytes(const cache::Shape& shape, uint32_t history_tokens) {
  constexpr uint64_t kMostOwnBytes = 72;  // Room for the fields that `transfer` lists.
  return History::most_transfer_bytes(history_tokens) + cache::Cache::most_index_bytes(shape) +
         kMostOwnBytes;
}

}  // namespace thimble
