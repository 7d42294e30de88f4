#pragma once

#include <memory>

#include "tools/serve/http/exchange.h"
#include "tools/serve/replies/writer.h"
#include "tools/serve/scheduling/scheduler.h"

namespace thimble::host::serve {

// Has a request's choices computed, and passes them to its client. They go one after another, so a
// request takes one place in the queue however many it asks for.
class Relay {
 public:
  Relay(Request& request, const Model& model, Scheduler& scheduler, Exchange& exchange);

  // Throws an ApiError for whatever fails before the response has started.
  void run();

 private:
  void relay_choice();
  Progress await_progress(Job& job) const;
  void begin_choice();
  void count(const Outcome& outcome, const Transcript& transcript);
  void make_room(const Progress& progress);
  void flush();

  Request& request_;
  const Model& model_;
  Scheduler& scheduler_;
  Exchange& exchange_;
  ReplyRoom room_;  // For the writer.
  uint64_t kept_text_bytes_ = 0;
  std::unique_ptr<Writer> writer_;
  Usage usage_;
  bool streaming_ = false;
};

}  // namespace thimble::host::serve
