#include "runtime/session/matcher.h"

namespace thimble {
namespace {

class Matcher {
 public:
  Matcher(const History& history, TokenQueue& queue, bool replies_as_text)
      : history_(history),
        queue_(queue),
        as_text_(replies_as_text),
        next_(queue.skip()),
        position_(history.first()) {}

  Match run() {
    if (pass_marks()) pass_ring();
    return best_;
  }

 private:
  Match here(uint64_t position) const { return {position, read_.tokens, next_ == kNoToken}; }

  void take_token() {
    if (as_text_) prompt_text_ = Spelling(history_.tokenizer(), {next_, Consumed::prompt});
    read_.add_token(next_);
    next_ = queue_.skip();
  }

  // False if the prompt ends first.
  bool has_symbol() {
    while (prompt_text_.empty() && next_ != kNoToken) take_token();
    return !prompt_text_.empty();
  }

  bool reaches(const Digest& mark) {
    if (as_text_) {
      while (read_.symbols < mark.symbols && has_symbol()) read_.add_symbol(prompt_text_.take());
      return read_.symbols == mark.symbols && read_.symbol_hash == mark.symbol_hash;
    }
    while (read_.tokens < mark.tokens && next_ != kNoToken) take_token();
    return read_.tokens == mark.tokens && read_.token_hash == mark.token_hash;
  }

  // An edit may come just after the last mark that agrees, and the cache needs some way to run up
  // to it. So the best match stays one mark behind.
  bool pass_marks() {
    Match latest;
    for (const Digest& mark : history_.marks()) {
      if (!reaches(mark)) return false;
      if (!prompt_text_.empty()) continue;
      best_ = latest;
      latest = here(mark.tokens);
    }
    return reaches(history_.base());
  }

  void pass_ring() {
    if (!prompt_text_.empty() && !pass_as_text(true)) return;
    for (;;) {
      if (position_ > history_.first()) best_ = here(position_);
      if (position_ == history_.end() || next_ == kNoToken) return;
      if (history_[position_].token() == next_) {
        take_token();
        prompt_text_ = {};
        ++position_;
      } else if (!as_text_ || !pass_as_text(false)) {
        return;
      }
    }
  }

  // Compares symbols until both sides end a token together. A cold run would cut any other text as
  // the prompt does, so that counts only if some of it was a reply.
  bool pass_as_text(bool has_reply) {
    do {
      if (position_ == history_.end()) return false;
      const Consumed consumed = history_[position_++];
      has_reply = has_reply || consumed.is(Consumed::reply);
      for (Spelling text(history_.tokenizer(), consumed); !text.empty();) {
        if (!has_symbol() || prompt_text_.take() != text.take()) return false;
      }
    } while (!prompt_text_.empty());
    return has_reply;
  }

  const History& history_;
  TokenQueue& queue_;
  bool as_text_;
  uint32_t next_;         // The prompt's next token...
  Spelling prompt_text_;  // ...and what is left of the one before.
  Digest read_;
  uint64_t position_;
  Match best_;
};

}  // namespace

Match match_prompt(const History& history, TokenQueue& queue, bool replies_as_text) {
  return Matcher(history, queue, replies_as_text).run();
}

}  // namespace thimble
