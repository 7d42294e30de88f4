#include "runtime/session/stream.h"

#include <algorithm>
#include <utility>

#include "runtime/layers/patch_token.h"
#include "runtime/session/checkpoint_policy.h"
#include "runtime/session/quota.h"

namespace thimble::session {
namespace {

// A step's tokens, and the one that is held back. With checkpoints it must see a prompt's end
// before a step passes the place for one.
uint32_t queue_capacity(const Settings& settings) {
  if (kLlamaOnly || settings.checkpoints == 0) return settings.batch_tokens + 1;
  return std::max(settings.batch_tokens, kv::kPageSlots) + 1 + kReplyOpeningTokens;
}

}  // namespace

Stream::Stream(Arena& arena, Context& context)
    : context_(context),
      state_(arena, context.cache_shape, context.pool, context.settings.checkpoints),
      history_(arena, *context.model.model().tokenizer(), context.settings.history_tokens),
      queue_(arena, context.model.model(), queue_capacity(context.settings), history_),
      recent_(arena),
      last_answer_(arena),
      vision_(arena, context.model, context.encoder.remembers) {}

Sequence Stream::schedule(uint32_t most_tokens, bool flush) {
  const bool forked = !kLlamaOnly && state_.is_forked();
  if (!forked && (flush || is_prefilling())) refresh_scores_if_due();
  stats.prompt_tokens += queue_.fill();
  Sequence sequence{&state_};
  if (parked.any) parked.any = !context_.store->unpark(*this);
  const uint32_t held_tokens = flush && queue_.prompt_read() ? 0 : 1;
  if (parked.any || queue_.count() <= held_tokens) return sequence;

  uint64_t count = std::min(queue_.count() - held_tokens, most_tokens);
  // The store keeps the state at the very end of a system prompt.
  if (position() < claim.tokens) count = std::min(count, claim.tokens - position());
  if (!kLlamaOnly && !forked && context_.settings.checkpoints > 0) count = pass_checkpoint(count);
  if (std::ranges::any_of(queue_.first(count), is_patch)) {
    sequence.patch_rows = patch_rows();
    if (sequence.patch_rows == nullptr) return sequence;
  }
  context_.decoder.ready(sequence);
  sequence.tokens = queue_.first(std::min(count, cache().step_limit_tokens()));
  return sequence;
}

// Leaves a checkpoint if one belongs here, and shortens a step so that it ends at the next.
uint64_t Stream::pass_checkpoint(uint64_t tokens) {
  const auto if_it_gains = [&](uint64_t mark) {
    return mark - state_.latest_checkpoint_by(mark) >= kLeastCheckpointGain ? mark : 0;
  };
  // The store keeps a system prompt's state for every session.
  const Landmarks marks{claim.tokens == 0 ? cache().pins().prefix().end : 0, if_it_gains(last_edit),
                        if_it_gains(queue_.turn_position()),
                        queue_.prompt_read() ? history_.end() : 0};
  if (marks.next_checkpoint(position()) == position()) state_.leave_checkpoint();
  uint64_t end = position() + tokens;
  // Until the prompt's end is in sight, the start of the step's last page may be the place.
  if (!queue_.prompt_read() && end - end % kv::kPageSlots > position()) end -= end % kv::kPageSlots;
  return std::min(end, marks.next_checkpoint(position() + 1)) - position();
}

// The embeddings of the queue's patch tokens.
const float* Stream::patch_rows() {
  const prompt::Tile& tile = queue_.reader().tile();
  if (vision_.rows_of(tile.key()) == nullptr)
    (vision_.*context_.encode_tile)(context_.encoder, *tile.image, tile.index, tile.key(),
                                    cancelled);
  const float* rows = vision_.rows_of(tile.key());
  const size_t first = tile.tokens_read - queue_.patches();
  return rows != nullptr ? rows + first * context_.model.decoder().hidden_size() : nullptr;
}

// Stale scores must not choose what is evicted. Before they could, or before the history lets go of
// its first ids, the stream is computed again.
bool Stream::must_refresh(uint64_t history_end) const {
  return fidelity == Fidelity::stale_scores && history_end > unrefreshed_end &&
         (scores_matter() || !history_has_room_after(history_end)) && can_replay(history_.end());
}

void Stream::refresh_scores_if_due() {
  if (must_refresh(history_.end())) {
    state_.rewind(0);
    queue_.replay_all();
    recent_.clear();
    reported_evictions_ = 0;
    parked = {};
    claim = {};
    fidelity = Fidelity::exact;
  } else if (fidelity == Fidelity::stale_scores && scores_matter()) {
    fidelity = Fidelity::approximate;
  }
}

void Stream::take_computed(uint32_t tokens) {
  for (const uint32_t token : queue_.first(tokens)) recent_.push(token);
  queue_.pop(tokens);
  stats.computed_tokens += tokens;
}

void Stream::commit(const Sequence& sequence) {
  const uint32_t count = static_cast<uint32_t>(sequence.tokens.size()) - sequence.drafts;
  if (count == 0) return;
  state_.commit(count);
  take_computed(count);
  stats.upkeep_nanoseconds += sequence.maintenance_nanoseconds;
  stats.longest_upkeep_nanoseconds =
      std::max(stats.longest_upkeep_nanoseconds, sequence.maintenance_nanoseconds);
  context_.store->after_step(*this);
}

// Slots age and leave where a page starts, and that cannot be taken back. Nor can a refresh wait.
uint32_t Stream::most_drafts() const {
  if (must_refresh(history_.end() + drafts::kMostDrafts)) return 0;
  return kv::kPageSlots - 1 - position() % kv::kPageSlots;
}

void Stream::accept_draft() {
  take_computed(1);
  ++stats.accepted_tokens;
}

void Stream::commit_drafts(Rows held, uint32_t first_row, uint32_t tokens) {
  context_.decoder.accept_drafts(state_, held, first_row, tokens);
  context_.store->after_step(*this);
}

uint64_t Stream::take_evictions() {
  const uint64_t evictions = cache().evicted_slots();
  return evictions - std::exchange(reported_evictions_, evictions);
}

// Brings the rest in line with a state and a history that have been cut or replaced.
void Stream::resynchronize() {
  queue_.pause(position());
  recent_.clear();
  const uint64_t recent =
      std::min<uint64_t>(position() - history_.first(), sampling::RecentTokens::kCapacity);
  for (uint64_t at = position() - recent; at < position(); ++at) recent_.push(history_[at].token());
  take_evictions();
}

void Stream::clear() {
  state_.reset();
  history_.truncate(0);
  vision_.forget();
  last_answer_.forget();
  resynchronize();
  fidelity = Fidelity::exact;
  unrefreshed_end = 0;
  parked = {};
  claim = {};
}

void Stream::truncate(const Cut& cut) {
  const bool shortened = cut.tokens < history_.end();
  if (shortened && cut.tokens == 0) return clear();
  history_.truncate(cut.tokens);
  if (cut.cached_tokens < position()) {
    unpark();
    if (cut.cached_tokens <= cache().pins().prefix().end)
      context_.store->make_room(context_.cache_shape.int8_row);
    state_.rewind(cut.cached_tokens, cut.how);
    fidelity = cut.how == kv::Rewind::exact ? Fidelity::stale_scores : Fidelity::approximate;
    if (cut.cached_tokens < claim.tokens) claim = {};
  }
  if (cut.cached_tokens == 0) fidelity = Fidelity::exact;
  if (shortened) cache().unpin_from(cut.tokens);
  resynchronize();
}

void Stream::begin_fork(kv::ForkView view) {
  end_fork();
  unpark();
  if (!kLlamaOnly) claim = {};  // The store must not share what a fork computes.
  state_.begin_fork(view);
  if (cache().is_isolated()) {
    recent_.clear();
    queue_.pause(history_.end());  // The token that is held back waits for the fork's end.
  }
  queue_.resume_in_fork();
}

void Stream::rewind_fork(uint32_t pages) {
  state_.rewind_fork(pages);
  recent_.clear();
  take_evictions();
}

void Stream::keep_answer() {
  if (state_.is_forked()) last_answer_.keep(recent_, position() - history_.end());
}

void Stream::end_fork() {
  if (!state_.is_forked()) return;
  state_.end_fork();
  resynchronize();
}

void Stream::unpark() {
  while (parked.any) parked.any = !context_.store->unpark(*this);
}

Status Stream::pin(uint64_t first_position, uint64_t tokens) {
  if (!fits(first_position, tokens, INT64_MAX))
    return {Code::invalid_argument, "no stream reaches that position"};
  if (tokens == 0) return {};
  if (state_.is_forked()) return {Code::wrong_state, "nothing can be pinned during a question"};
  const kv::Range range{first_position, first_position + tokens};
  THIMBLE_TRY(check_fit(cache().pins_with(range)));
  return cache().pin(range);
}

Status Stream::check_fit(const Result<kv::Pins>& pins) const {
  const kv::Shape& shape = context_.cache_shape;
  if (!pins.ok() || kv::pins_fit(shape, *pins)) return pins.status();
  return {Code::budget, "the cache is too small for what is pinned",
          cache_bytes_for(*pins, shape, context_.settings.sessions),
          cache_bytes_of(shape, context_.settings.sessions)};
}

void Stream::transfer_history(Transfer& transfer, uint64_t tokens) {
  history_.transfer(transfer, tokens, context_.vocabulary());
}

void Stream::transfer(Transfer& transfer, uint64_t tokens) {
  transfer_history(transfer, tokens);
  state_.transfer(transfer);
  if (transfer.reading() &&
      transfer.check(history_.first() <= position() && position() <= history_.end() &&
                     !history_.has_patch(position(), history_.end())))
    resynchronize();
}

}  // namespace thimble::session
