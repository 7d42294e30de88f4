#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "runtime/prompt/history.h"
#include "runtime/prompt/prompt_reader.h"

namespace thimble::prompt {

// Tokens that belong to a stream but have not been computed, and the prompt that they come from.
// A token enters the history as it enters the queue. After a rewind, a cancel or a load the queue
// is paused: it is empty, and what the cache lacks of the history waits there until it resumes.
class TokenQueue {
 public:
  TokenQueue(Arena& arena, const schema::Model& model, uint32_t capacity, History& history)
      : history_(history),
        reader_(arena, model),
        tokens_(arena.take<uint32_t>(Purpose::sessions, capacity)),
        capacity_(capacity) {}

  // A prompt is either text, started on the reader, or ids.
  PromptReader& reader() { return reader_; }
  void start_ids(std::span<const uint32_t> ids) { ids_ = ids; }
  Status start_whole(const thimble_prompt& prompt);  // As the start of a stream.
  bool prompt_read() const {
    return (paused_ || replay_tokens_ == 0) && reader_.done() && ids_.empty();
  }

  // Drops the prompt, and pauses. The cache has reached `cached_tokens`.
  void pause(uint64_t cached_tokens);

  // Of the tokens to come from a prompt, the one at this index starts a turn.
  static constexpr uint64_t kNoTurn = UINT64_MAX;
  void resume(uint64_t turn_index = kNoTurn);
  uint64_t turn_position() const { return turn_position_; }  // Of that token, or kNoTurn.
  void resume_in_fork();                                     // Its tokens stay out of the history.

  // These take tokens off the prompt without queueing them: some; the next, or kNoToken; or all
  // that are left, which it counts.
  uint32_t read_prompt(std::span<uint32_t> room, bool new_tile);
  uint32_t skip();
  uint64_t skip_all();

  // The cache has been emptied, so the whole history comes before the rest of the prompt.
  void replay_all();

  // Takes in what fits, and returns how many tokens of the prompt that was.
  uint32_t fill();

  void push_reply(uint32_t token);
  void pop(uint32_t count);

  void drop_prompt();

  // The same, giving up what the prompt has added to the history, but for one token to be the last.
  void abandon(uint64_t cached_tokens);

  uint32_t pending_tokens() const { return count_ + replay_tokens_; }
  bool is_drained() const { return count_ == 0 && prompt_read(); }
  uint32_t patches() const;  // They are all of the reader's tile.
  uint32_t count() const { return count_; }
  uint32_t capacity() const { return capacity_; }
  std::span<const uint32_t> first(uint64_t count) const { return {tokens_, tokens_ + count}; }

 private:
  void record(TaggedToken tagged) {
    if (!forked_) history_.push(tagged);
  }

  History& history_;
  PromptReader reader_;
  std::span<const uint32_t> ids_;
  uint32_t* tokens_;
  uint32_t capacity_;
  uint32_t count_ = 0;
  uint32_t replay_tokens_ = 0;     // At the end of the history, and not yet queued.
  uint64_t resumed_position_ = 0;  // Where the history ended then.
  uint64_t turn_position_ = kNoTurn;
  bool paused_ = true;
  bool forked_ = false;
};

}  // namespace thimble::prompt
