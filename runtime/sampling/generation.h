#pragma once

#include <cstdint>
#include <span>

#include "format/text_tables.h"
#include "runtime/sampling/reply_stream.h"
#include "runtime/sampling/sampler.h"

namespace thimble::sampling {

// The reply that a session is decoding: how its tokens are chosen, their text, and when it ends.
// It reports each of those in the step's event.
class Generation {
 public:
  Generation(Arena& arena, const schema::Model& model)
      : model_(model), sampler_(arena), reply_(arena, *model.tokenizer()) {}

  bool active() const { return tokens_left_ > 0; }
  uint32_t tokens_left() const { return tokens_left_; }
  const Sampler& sampler() const { return sampler_; }
  TokenFilter* filter() const {  // In force.
    return trigger_ == kNoToken || opening_ != kNoToken ? filter_ : nullptr;
  }
  void reset() { tokens_left_ = 0; }
  void set_filter(TokenFilter* filter) { filter_ = filter; }  // Between replies.

  // With `opens_turn`, the reply directly follows the chat format's opening of one.
  Status start(const thimble_sampling& settings, bool opens_turn);

  // Samples the next token, overwriting the logits. A stop token is not reported.
  Status sample(std::span<float> logits, const RecentTokens& recent,
                const kernels::KernelSet& kernels, thimble_event& event);

  // Ends the reply, if there is one, without another token.
  void end(thimble_finish finish, thimble_event& event);

 private:
  // Reports a token's text and calls, or what was held back, and `finish` if the reply ends with
  // no reason of its own.
  void report(uint32_t token, TokenFilter* filter, thimble_finish finish, thimble_event& event);

  const schema::Model& model_;
  Sampler sampler_;
  ReplyStream reply_;
  TokenFilter* filter_ = nullptr;
  uint32_t trigger_ = kNoToken;  // The filter waits for this token...
  uint32_t opening_ = kNoToken;  // ...but only if this is the first. It is cleared by the first.
  uint32_t tokens_left_ = 0;
  bool ignore_stop_tokens_ = false;
};

}  // namespace thimble::sampling
