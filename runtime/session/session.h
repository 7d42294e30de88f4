#pragma once

#include <cstdint>
#include <span>

#include "runtime/sampling/generation.h"
#include "runtime/sampling/json_schema/memory.h"
#include "runtime/session/frames.h"
#include "runtime/session/prompt.h"
#include "runtime/session/stream.h"

namespace thimble::session {

constexpr Status kBusy{Code::wrong_state,
                       "the session has work left: step until it is done, or cancel"};

// A stream, the prompts or frames that go into it and the reply that comes out. It knows which work
// it has been asked for, and driver.h does that work.
class Session {
 public:
  Session(Arena& arena, Context& context);

  static Result<Session*> open_one(std::span<Session> sessions);
  void close();
  bool is_open() const { return open_; }
  void reset();

  Context& context() const { return stream_.context(); }
  Stream& stream() { return stream_; }
  const Stream& stream() const { return stream_; }
  const kv::Cache& cache() const { return stream_.cache(); }
  Prompt& prompt() { return prompt_; }  // After check_ready_for_prompt().
  Frames& frames() { return frames_; }
  const Frames& frames() const { return frames_; }
  sampling::Generation& generation() { return generation_; }
  Drafts& drafts() { return drafts_; }
  const json_schema::SessionMemory& schema_memory() const { return schema_memory_; }
  thimble_session_stats statistics() const;

  thimble_state state() const;
  Status check_idle();
  Status check_ready_for_prompt();
  Status generate(const thimble_sampling& settings);
  void drop_work();  // The rest of the prompt, and the reply.

  // All its state but the pages, when it is idle, in the order of the snapshot format.
  void transfer(Transfer& transfer);
  static uint64_t most_transfer_bytes(const kv::Shape& shape, const Settings& settings);

  thimble_event event{};  // Of the latest step.
  uint32_t label = 0;

 private:
  Stream stream_;
  Prompt prompt_;
  Frames frames_;
  sampling::Generation generation_;
  Drafts drafts_;
  json_schema::SessionMemory schema_memory_;
  bool open_ = false;
};

// The public handle is this class under another name.
inline Session& unwrap(thimble_session* session) { return *reinterpret_cast<Session*>(session); }
inline const Session& unwrap(const thimble_session* session) {
  return *reinterpret_cast<const Session*>(session);
}
inline thimble_session* wrap(Session* session) {
  return reinterpret_cast<thimble_session*>(session);
}

}  // namespace thimble::session
