#pragma once

#include <condition_variable>
#include <mutex>

#include "tools/serve/requests/scopes.h"
#include "tools/serve/scheduling/metrics.h"
#include "tools/serve/scheduling/queue_policy.h"
#include "tools/serve/scheduling/session_folder.h"

namespace thimble::host::serve {

// Gives jobs their sessions, and steps them all in one batch. It alone calls the runtime.
class Scheduler {
 public:
  // The folder may be null. Otherwise its sessions are loaded.
  Scheduler(Model& model, const Options& options, SessionFolder* folder);

  // Until a signal comes. Replies that are under way then get a moment to end.
  void run();
  void save_sessions();  // After that.

  // These are for any thread. A full queue or a server that is stopping is an ApiError.
  void submit(Job::Loan job);
  Metrics metrics();
  void check_open();

 private:
  struct Changes {
    Stopwatch since_first;
    Stopwatch since_last;
  };

  bool take_next();
  void review_queue();
  void admit(Task& task);
  void begin(Task& task);
  void open_session(Task& task);
  uint64_t give_prompt(Task& task);
  void ask_for_reply(Task& task);
  void end_reading_ahead(Task& task);
  void save_if_idle();
  int32_t reuse_for(const Task& task) const;
  void step();
  bool take_event(Task& task, const thimble_event& event);
  void finish(Task& task);
  void preempt(Task& task);
  void count_drafts(Task& task);
  void close_session(Task& task, bool keep);
  void release(Task& task, bool keep = true);
  void discard(Task& task, const ApiError& error);
  void drop_abandoned();
  void close_queue();

  CacheMetrics describe(const Task& task) const;
  void publish_metrics();

  Model& model_;
  const Options& options_;
  const thimble_plan& plan_;
  SessionFolder* const folder_;
  const Scopes scopes_;
  SessionIndex sessions_;
  QueuePolicy policy_;
  Tasks tasks_;
  Totals totals_;
  CacheMetrics last_cache_;
  std::optional<Changes> unsaved_;  // To the store, until the folder has them.

  std::mutex mutex_;  // For all that follows.
  std::condition_variable wanted_;
  std::condition_variable published_;
  Tasks queue_;
  size_t running_ = 0;
  Metrics metrics_;
  uint64_t metrics_version_ = 0;
  bool metrics_wanted_ = false;
  bool open_ = true;
};

}  // namespace thimble::host::serve
