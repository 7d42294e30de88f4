#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

#include "tools/cli/stopwatch.h"
#include "tools/serve/request.h"
#include "tools/serve/transcript.h"

namespace thimble::serve {

struct Ending {
  bool cut = false;  // By the limit on tokens.
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t reply_tokens = 0;
};

struct Progress {
  bool started = false;  // Nothing that the client sent can be refused any more.
  std::string text;      // Since the last look.
  std::optional<Ending> ending;
  std::optional<ApiError> error;

  bool over() const { return ending || error; }
};

// A request on its way between the thread that talks to its client and the one that computes.
class Job {
 public:
  explicit Job(Request parsed) : request(std::move(parsed)), transcript(request) {}

  // For the scheduler, which never waits for a client.
  void start();
  void add_text(std::string_view text);
  void end(const Ending& ending);
  void fail(const ApiError& error);
  bool abandoned() const { return abandoned_; }

  // For the client's thread. A reply that is not streamed gives its text only at the end.
  Progress look(std::chrono::milliseconds patience);
  void abandon() { abandoned_ = true; }

  // The scheduler's, once the job has been submitted.
  Request request;
  Transcript transcript;
  const cli::Stopwatch age;

 private:
  template <class Change>
  void report(bool is_news, const Change& change);

  std::mutex mutex_;
  std::condition_variable changed_;
  Progress progress_;
  bool has_news_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace thimble::serve
