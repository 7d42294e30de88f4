#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/chat/reply_assembler.h"
#include "tools/host/model/draft_counts.h"
#include "tools/host/stopwatch.h"
#include "tools/serve/requests/request.h"
#include "tools/serve/requests/transcript.h"
#include "tools/serve/scheduling/preparation.h"

namespace thimble::host::serve {

struct Outcome {
  bool cut = false;  // By the limit on tokens.
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t reply_tokens = 0;
  uint64_t evicted_slots = 0;  // Of the whole stream, in earlier turns too.
  DraftCounts drafts;
};

struct ScoredToken {
  thimble_logprob chosen;
  std::vector<thimble_logprob> top;
};

struct Progress {
  bool started = false;                // Nothing that the client sent can be refused any more.
  std::string text;                    // Since the last poll.
  std::vector<chat::CallDelta> calls;  // Likewise.
  std::vector<ScoredToken> logprobs;   // Of the tokens since then, if the request wants them.
  std::optional<Outcome> outcome;
  std::optional<ApiError> error;

  bool over() const { return outcome || error; }

  // As a ReplyRoom counts them. The first has the logprobs too.
  uint64_t text_bytes() const;
  uint64_t call_bytes() const;
};

// The memory for a reply on its way to a client. It never waits.
class ReplyRoom {
 public:
  explicit ReplyRoom(RequestMemory& memory) : reservation_(memory) {}

  // False if there is none for so much text.
  bool grow_to(uint64_t text_bytes) {
    if (text_bytes <= allowed_bytes_) return true;
    allowed_bytes_ = text_bytes + kUncountedBytes;
    return reservation_.try_hold(kCopies * allowed_bytes_);
  }

  // Whether what it last asked for would fit if nobody else held any.
  bool could_fit() const {
    return kCopies * allowed_bytes_ <= reservation_.memory().large_pool_bytes();
  }

 private:
  static constexpr uint64_t kUncountedBytes = 256;  // A connection's own share covers these.
  // A reply is copied into a document, and an escape writes a byte in six.
  static constexpr uint64_t kCopies = 24;

  Reservation reservation_;
  uint64_t allowed_bytes_ = kUncountedBytes;
};

// Whether another job with the very same prompt will follow.
enum class Prompted : uint8_t { once, again_later };

// A request on its way between the thread that talks to its client and the one that computes.
class Job {
 public:
  struct GiveBack {
    void operator()(Job* job) const;
  };
  using Loan = std::unique_ptr<Job, GiveBack>;

  // It borrows the request, and leaves it as it was. Throws an ApiError.
  Job(Request& parsed, const Model& model, Prompted how_often = Prompted::once);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  // Stops the work, and waits for the loan. So the thread that took a request's memory frees it,
  // and only then can the allocator let go of it.
  ~Job();

  Loan lend();

  // For the scheduler, which never waits for a client.
  void start();
  // A step's token, text and calls. False if there is no memory for them.
  bool add(const thimble_event& event);
  void restart();  // The reply comes again from its start. A client gets no part of it twice.
  bool must_repeat() const { return request.stream && (given_.bytes > 0 || given_.tokens > 0); }
  void end(const Outcome& outcome);
  void fail(const ApiError& error);
  bool abandoned() const { return abandoned_; }

  // For the client's thread. A reply that is not streamed gives its text only at the end.
  Progress poll(std::chrono::milliseconds timeout);

  const Request& request;
  const Prompted prompted;
  const Stopwatch age;
  Transcript transcript;  // The scheduler's, once the job has been lent.
  const Preparation prepared;

 private:
  struct Extent {
    uint64_t bytes =
        0;  // Of the text, then of the calls. A call's start and end each count as one.
    uint64_t tokens = 0;  // Those with logprobs.
  };

  size_t count_new_bytes(size_t bytes);
  std::vector<thimble_call_delta> keep_new_calls(const thimble_event& event);
  template <class Change>
  void report(bool wakes_client, const Change& change);

  ReplyRoom reply_room_;  // As for writing it, so that a reply too long for that ends early.
  Extent given_;          // To the client.
  Extent generated_;      // Since the reply last started.

  std::mutex mutex_;
  std::condition_variable changed_;
  Progress progress_;
  bool has_update_ = false;
  bool lent_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace thimble::host::serve
