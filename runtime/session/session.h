#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <utility>

#include "arena/arena.h"
#include "platform/status.h"
#include "runtime/cache/cache.h"
#include "runtime/decoder.h"
#include "runtime/session/token_queue.h"
#include "runtime/text/reply_stream.h"
#include "runtime/text/sampler.h"
#include "thimble/thimble.h"

namespace thimble {

class Runtime;

// One stream of tokens: its cache, what it has yet to read, and the reply that it is writing.
//
// The stream's last token waits in the queue until something follows it or a reply is asked for. So
// logits are computed only where they are used, and no session has to keep any.
class Session {
 public:
  Session(Arena& arena, Runtime& runtime, const cache::Shape& shape, cache::PagePool& pool);

  bool open();  // False if it is open already.
  void close();
  bool is_open() const { return open_; }
  void reset();

  Status prompt_chat(std::span<const thimble_message> messages);
  Status prompt_text(const thimble_text& text);
  Status prompt_tokens(std::span<const uint32_t> tokens);
  Status generate(const thimble_sampling& sampling);
  Status pin(uint64_t first_position, uint64_t tokens);
  void cancel() { cancelled_.store(1, std::memory_order_relaxed); }

  // A step, on either side of the forward pass.
  Sequence begin_step(uint32_t most_tokens);
  Status end_step(const Sequence& sequence, std::span<float> logits);
  const thimble_event& event() const { return event_; }

  Status evaluate(std::span<const uint32_t> tokens, float* logits);
  Status tokenize(const thimble_text& text,
                  void (*visit)(void* context, const uint32_t* tokens, size_t count),
                  void* context);

  Runtime& runtime() const { return runtime_; }
  const cache::Cache& cache() const { return cache_; }
  thimble_session_stats statistics() const;

 private:
  thimble_state state() const;
  uint64_t position() const { return cache_.position() + queue_.count(); }
  Status check_ready_for_prompt();
  Status check_finite(std::span<const float> logits) const;

  Sequence ready_sequence(std::span<const uint32_t> tokens);
  void account_for(const Sequence& sequence);
  void extend_reply(std::span<float> logits);
  void end_reply(thimble_finish finish);
  void report_text(std::span<const char> text);

  Runtime& runtime_;
  cache::Cache cache_;
  TokenQueue queue_;
  Sampler sampler_;
  ReplyStream reply_;
  thimble_event event_{};
  thimble_session_stats stats_{};
  uint64_t reported_evictions_ = 0;
  cache::Range system_pin_;         // What the system prompt added to the pinned prefix.
  uint32_t reply_tokens_left_ = 0;  // Zero when no reply is wanted.
  std::atomic<uint32_t> cancelled_{0};
  bool ignore_stop_tokens_ = false;
  bool in_turn_ = false;
  bool open_ = false;
};

}  // namespace thimble
