#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/drafts/lookup.h"
#include "runtime/prompt/token_queue.h"
#include "runtime/sampling/penalties.h"
#include "runtime/session/context.h"
#include "runtime/state/sequence_state.h"
#include "thimble/thimble.h"

namespace thimble::session {

// How a stream's cache compares with that of an unbroken run. Snapshots store these values.
enum class Fidelity : uint64_t {
  exact,
  approximate,
  stale_scores,  // The same but for the attention of tokens that were taken back.
};

// A stream's part in sharing its system prompt. Only one that computed the prompt exactly, from its
// start, has any.
struct PrefixClaim {
  uint64_t key = 0;     // A hash of the prompt's tokens, and of its scope.
  uint64_t tokens = 0;  // Zero if there is nothing left to do.
  uint64_t serial = 0;  // Of the shared prefix, once that is known to be the same prompt.
};

// Of a stream that has been parked: where in its heads' tables unparking has got to.
struct ParkedPages {
  bool any = false;
  uint32_t head = 0;
  uint32_t index = 0;
};

// Keeps `tokens` of a stream, and `cached_tokens` of them in the cache. The rest are replayed.
struct Cut {
  uint64_t tokens = 0;
  uint64_t cached_tokens = 0;
  kv::Rewind how = kv::Rewind::exact;
};

// A session's tokens, and the model's state for those that have been computed. The others wait in
// the queue. So does the last, until something follows it or its logits are asked for: logits are
// computed only where they are used, and no session has to keep any.
class Stream {
 public:
  Stream(Arena& arena, Context& context);

  Context& context() const { return context_; }
  uint64_t position() const { return state_.position(); }  // Of the first token not computed.
  const SequenceState& state() const { return state_; }
  kv::Cache& cache() { return state_.cache(); }
  const kv::Cache& cache() const { return state_.cache(); }
  const prompt::History& history() const { return history_; }
  prompt::TokenQueue& queue() { return queue_; }
  const sampling::RecentTokens& recent() const { return recent_; }
  const drafts::LastAnswer& last_answer() const { return last_answer_; }
  vision::VisionState& vision() { return vision_; }
  bool is_prefilling() const { return !queue_.prompt_read() || queue_.count() > 1; }

  // Its part in the next forward pass, with the last token only if it is to `flush`. That is empty
  // while it is being unparked, or if the encoding of a picture was cancelled.
  Sequence schedule(uint32_t most_tokens, bool flush);
  void commit(const Sequence& sequence);  // But for its drafts.

  // How many drafts may follow the one token that has been scheduled. Those that are accepted leave
  // the queue one by one, and must then be committed before anything else is done with the stream.
  uint32_t most_drafts() const;
  void accept_draft();
  void commit_drafts(Rows held, uint32_t first_row, uint32_t tokens);

  // Its state is not what its tokens should give, so nothing is to reuse it as exact, or share it.
  void distrust() {
    fidelity = Fidelity::approximate;
    claim = {};
  }

  uint64_t take_evictions();  // The slots evicted since it was last asked.

  void clear();  // Its statistics stay.
  void truncate(const Cut& cut);
  void begin_fork(kv::ForkView view = kv::ForkView::sequence);
  void rewind_fork(uint32_t pages);  // As SequenceState does. A prompt must follow.
  void keep_answer();                // For the drafts of the next, before its fork ends.
  void end_fork();
  void unpark();  // All at once. A step does only some of it.

  Status pin(uint64_t first_position, uint64_t tokens);
  Status check_fit(const Result<kv::Pins>& pins) const;

  // Whether the history could give the tokens before `end` again; and whether it has room after
  // them for one more step, without letting go of any.
  bool can_replay(uint64_t end) const {
    return history_.first() == 0 && !history_.has_patch(0, end);
  }
  bool history_has_room_after(uint64_t end) const {
    return end + queue_.capacity() <= history_.capacity();
  }

  // The history's first `tokens`; and those with the state, but for its pages. Reading needs an
  // empty stream, and then each page's id to be filled in.
  void transfer_history(Transfer& transfer, uint64_t tokens);
  void transfer(Transfer& transfer, uint64_t tokens);
  void transfer_checkpoints(Transfer& transfer) { state_.transfer_checkpoints(transfer); }

  Fidelity fidelity = Fidelity::exact;
  uint64_t unrefreshed_end = 0;  // Stale scores are let be while the stream is no longer.
  uint64_t last_edit = 0;        // Where the latest whole prompt departed from it, or zero.
  PrefixClaim claim;
  ParkedPages parked;
  thimble_session_stats stats{};
  std::atomic<uint32_t> cancelled{0};

 private:
  void resynchronize();
  void refresh_scores_if_due();
  bool scores_matter() const { return position() >= kv::lossless_end(cache(), cache().pins()); }
  bool must_refresh(uint64_t history_end) const;
  uint64_t pass_checkpoint(uint64_t tokens);
  void take_computed(uint32_t tokens);
  const float* patch_rows();

  Context& context_;
  SequenceState state_;
  prompt::History history_;
  prompt::TokenQueue queue_;
  sampling::RecentTokens recent_;
  drafts::LastAnswer last_answer_;
  vision::VisionState vision_;
  uint64_t reported_evictions_ = 0;
};

}  // namespace thimble::session
