#include "runtime/session/session.h"

#include <utility>

namespace thimble::session {

Session::Session(Arena& arena, Context& context)
    : stream_(arena, context),
      prompt_(stream_),
      frames_(stream_),
      generation_(arena, context.model.model()),
      schema_memory_(arena, context.settings.schema_bytes) {}

Result<Session*> Session::open_one(std::span<Session> sessions) {
  for (Session& session : sessions) {
    if (!std::exchange(session.open_, true)) return &session;
  }
  return Status{Code::limit, "all the planned sessions are open", sessions.size() + 1,
                sessions.size()};
}

void Session::close() {
  drop_work();
  stream_.end_fork();
  context().store->before_close(*this);
  reset();
  generation_.set_filter(nullptr);
  open_ = false;
}

void Session::reset() {
  generation_.reset();
  context().speculation.forget(*this);
  stream_.clear();
  stream_.stats = {};
  stream_.cancelled = 0;
  stream_.last_edit = 0;
  prompt_.reset();
  label = 0;
}

thimble_session_stats Session::statistics() const {
  thimble_session_stats stats = stream_.stats;
  stats.position = stream_.history().end();
  return stats;
}

thimble_state Session::state() const {
  if (stream_.is_prefilling()) return THIMBLE_STATE_READING;
  return generation_.active() ? THIMBLE_STATE_REPLYING : THIMBLE_STATE_IDLE;
}

Status Session::check_idle() {
  if (state() != THIMBLE_STATE_IDLE) return kBusy;
  stream_.cancelled = 0;  // It came too late for the work that it was meant for.
  return {};
}

Status Session::check_ready_for_prompt() {
  THIMBLE_TRY(check_idle());
  if (frames_.count() > 0)
    return {Code::wrong_state, "the session holds frames, and takes only frames and questions"};
  if (!kLlamaOnly) stream_.end_fork();
  return {};
}

Status Session::generate(const thimble_sampling& settings) {
  if (generation_.active()) return kBusy;
  const bool idle = check_idle().ok();
  if (idle && stream_.queue().pending_tokens() == 0)
    return {Code::wrong_state, "there is no prompt to reply to"};
  THIMBLE_TRY(generation_.start(settings, prompt_.at_reply_opening()));
  prompt_.start_reply();
  drafts_ = {};
  if (idle) stream_.queue().resume();
  ++stream_.stats.turns;
  return {};
}

void Session::drop_work() {
  if (state() == THIMBLE_STATE_IDLE) return;
  generation_.end(THIMBLE_FINISH_CANCELLED, event);
  prompt_.abandon();
}

void Session::transfer(Transfer& transfer) {
  stream_.transfer(transfer, stream_.history().end());
  prompt_.transfer(transfer);
  thimble_session_stats& stats = stream_.stats;
  transfer(stats.prompt_tokens, stats.reused_tokens, stats.generated_tokens, stats.computed_tokens,
           stats.turns);
  frames_.transfer(transfer);
  stream_.transfer_checkpoints(transfer);
}

uint64_t Session::most_transfer_bytes(const kv::Shape& shape, const Settings& settings) {
  constexpr uint64_t kMostOwnBytes = 72;  // Room for the turns and the statistics.
  return prompt::History::most_transfer_bytes(settings.history_tokens) +
         SequenceState::most_transfer_bytes(shape, settings.checkpoints) + kMostOwnBytes +
         settings.vision_transfer_bytes;
}

}  // namespace thimble::session
