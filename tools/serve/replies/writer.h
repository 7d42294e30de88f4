// Writes a request's replies in the shape of its route: as one document, or as server-sent events.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tools/chat/reply_assembler.h"
#include "tools/serve/scheduling/job.h"

namespace thimble::host::serve {

// Of all of a request's choices. A prompt counts once, however many it has.
struct Usage {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t reply_tokens = 0;
  uint64_t reasoning_tokens = 0;
  uint64_t evicted_slots = 0;
  DraftCounts drafts;

  // What OpenAI's shapes have no key for.
  void add_own_counts(Json& report) const {
    report["evicted_slots"] = evicted_slots;
    drafts.add_to(report);
  }
};

// More of the choice that the request stands for.
struct Piece {
  chat::ReplyDelta delta;
  std::span<const chat::ToolCall> calls;  // All so far.
  std::span<const ScoredToken> logprobs;
};

class Writer {
 public:
  static std::unique_ptr<Writer> of(const Request& request, const Model& model);  // Borrows both.
  virtual ~Writer() = default;

  // These three come for each choice in turn. The usage counts it.
  virtual void begin_choice() = 0;
  virtual void add(const Piece& piece) = 0;
  virtual void end_choice(std::span<const chat::ToolCall> calls, bool cut, const Usage& usage) = 0;

  // One of these comes last. Only a stream is told of a failure.
  virtual void end(const Usage& usage) = 0;
  virtual void fail(const ApiError& error) = 0;

  // How many times over it holds the pieces, for its end. Zero if it lets go of each at once.
  virtual uint32_t kept_copies() const = 0;

  std::string take_output() { return std::exchange(output_, {}); }

 protected:
  static std::string draw_id(std::string_view prefix);

  void write(std::string_view text) { output_ += text; }
  // Some clients split a stream at Unicode's line breaks too, so the data must be ASCII.
  void write_event(std::string_view data, std::string_view type = {});

 private:
  std::string output_;
};

}  // namespace thimble::host::serve
