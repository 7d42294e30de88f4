#include "tools/serve/scheduling/scheduler.h"

#include <algorithm>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/interrupt.h"

namespace thimble::host::serve {
namespace {

constexpr std::chrono::milliseconds kSignalLatency{100};
constexpr double kGraceSeconds = 2;
// A save holds up the next request, so it waits until a burst of them seems over.
constexpr double kIdleSecondsBeforeSave = 1;
constexpr double kMostUnsavedSeconds = 60;  // Then any gap between two requests will do.
constexpr uint64_t kPageTokens = 32;

ApiError stopping() { return {503, "the server is stopping"}; }
ApiError queue_full() { return {429, "the queue is full; try again shortly"}; }

bool is_abandoned(const Task& task) { return task.job->abandoned(); }

// Whoever gives a seed, or leaves nothing to chance, expects one reply to one request.
bool is_repeatable(const ReplyOptions& reply) {
  const thimble_sampling& settings = reply.settings;
  return reply.seed || settings.temperature == 0 || settings.top_k == 1 || settings.min_p == 1 ||
         (settings.top_p > 0 && settings.top_p <= kLeastTopP);
}

uint64_t position_of(const api::Session& session) {
  return statistics_of<thimble_session_stats>(session).position;
}

}  // namespace

Scheduler::Scheduler(Model& model, const Options& options, SessionFolder* folder)
    : model_(model),
      options_(options),
      plan_(model.plan()),
      folder_(folder),
      scopes_(folder != nullptr ? folder->secret() : Scopes::draw_secret()),
      sessions_(model.runtime(), plan_.stored_sessions) {
  if (model.shape().tile_pixels > 0) model.enable_images();
  check(model.runtime().configure(options.parking));
  if (folder != nullptr) folder->load(model.runtime(), sessions_);
  check(model.runtime().start_parking());
}

void Scheduler::check_open() {
  const std::lock_guard lock(mutex_);
  if (!open_) throw stopping();
}

void Scheduler::submit(Job::Loan job) {
  Task task(std::move(job));
  const std::lock_guard lock(mutex_);
  if (!open_) throw stopping();
  queue_.remove_if(is_abandoned);
  if (task.is_newcomer() && running_ + queue_.size() >= plan_.sessions + options_.queue_length) {
    const auto longest = QueuePolicy::to_reject(queue_, task);
    if (longest == queue_.end()) throw queue_full();
    longest->job->fail(queue_full());
    queue_.erase(longest);
  }
  queue_.push_back(std::move(task));
  wanted_.notify_one();
}

void Scheduler::run() {
  while (!interrupted()) {
    drop_abandoned();
    // One job a step, so that a run of refusals or copies holds up no reply for long.
    if (take_next()) admit(tasks_.front());
    step();
    publish_metrics();
    save_if_idle();
  }
  close_queue();
  for (const Stopwatch grace; !tasks_.empty() && grace.seconds() < kGraceSeconds;) {
    drop_abandoned();
    step();
  }
  for (Task& task : std::exchange(tasks_, {})) {
    release(task);
    task.job->fail(stopping());
  }
}

// One session at a time, so that a request which comes meanwhile waits for no more than that.
void Scheduler::save_if_idle() {
  if (!tasks_.empty() || !unsaved_) return;
  if (unsaved_->since_last.seconds() < kIdleSecondsBeforeSave &&
      unsaved_->since_first.seconds() < kMostUnsavedSeconds)
    return;
  if (!folder_->save_one(model_.runtime(), sessions_)) unsaved_.reset();
}

void Scheduler::save_sessions() {
  sessions_.retry_failed_saves();
  for (bool more = folder_ != nullptr; more;) more = folder_->save_one(model_.runtime(), sessions_);
}

// Moves a task from the queue to the front of those that run. With nothing else to do, it waits a
// little for one.
bool Scheduler::take_next() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty())
    wanted_.wait_for(lock, kSignalLatency, [this] { return !queue_.empty() || metrics_wanted_; });
  review_queue();
  if (queue_.empty()) return false;
  if (tasks_.size() < plan_.sessions) {
    tasks_.splice(tasks_.begin(), queue_, policy_.next(queue_));
    ++running_;
    return true;
  }
  const auto next = QueuePolicy::shortest(queue_);
  const auto longest = QueuePolicy::to_preempt(tasks_, *next);
  if (longest == tasks_.end()) return false;
  preempt(*longest);
  tasks_.splice(tasks_.begin(), queue_, next);
  queue_.splice(longest->most_reply_tokens == 0 ? queue_.begin() : queue_.end(), tasks_, longest);
  return true;
}

void Scheduler::review_queue() {
  queue_.remove_if(is_abandoned);
  for (Task& task : queue_) {
    if (std::exchange(task.reviewed, true)) continue;
    task.scope = scopes_.of(task.job->request.client);
    task.work_bytes -=
        std::min(task.work_bytes, sessions_.known_bytes(task.scope, task.job->transcript));
  }
}

void Scheduler::close_queue() {
  const std::lock_guard lock(mutex_);
  open_ = false;
  for (const Task& task : std::exchange(queue_, {})) task.job->fail(stopping());
  published_.notify_all();
}

void Scheduler::admit(Task& task) {
  try {
    begin(task);
    if (task.lease.continues) ++totals_.continued;
    if (task.lease.copied) ++totals_.copied;
    task.job->start();
  } catch (const ApiError& error) {
    discard(task, error);
    tasks_.pop_front();
  }
}

int32_t Scheduler::reuse_for(const Task& task) const {
  const bool sampled_continuation = task.lease.continues && !is_repeatable(task.job->request.reply);
  int32_t reuse = options_.reuse;
  if (reuse == THIMBLE_REUSE_DEFAULT)
    reuse = sampled_continuation ? THIMBLE_REUSE_CHEAP : THIMBLE_REUSE_EXACT;
  return reuse == THIMBLE_REUSE_CHEAP && task.job->must_repeat() ? THIMBLE_REUSE_EXACT : reuse;
}

// Returns the tokens that are reused.
uint64_t Scheduler::give_prompt(Task& task) {
  const Preparation& prepared = task.job->prepared;
  thimble_prompt prompt = prepared.prompt();
  prompt.reuse = reuse_for(task);
  prompt.scope = task.scope;
  uint64_t reused_tokens = 0;
  api::Status status = task.session.prompt_whole(prompt, &reused_tokens);
  // Pins have less room than the cache has. While nothing is evicted, nothing needs one.
  if ((status.code == THIMBLE_ERROR_BUDGET || status.code == THIMBLE_ERROR_LIMIT) &&
      prepared.prompt_tokens() < plan_.cache_tokens) {
    prompt.unpinned = true;
    status = task.session.prompt_whole(prompt, &reused_tokens);
  }
  require_ok(status);
  if (prompt.unpinned) task.lease.shares_system = false;
  return reused_tokens;
}

void Scheduler::ask_for_reply(Task& task) {
  require_ok(task.session.generate(task.job->prepared.sampling()));
  task.start_stats = statistics_of<thimble_session_stats>(task.session);
}

// A copy needs no rewind, which a cache that has evicted or a recurrent state could not give.
void Scheduler::end_reading_ahead(Task& task) {
  task.reads_ahead = false;
  task.session.close();
  task.left_copy = sessions_.put_copy(task.lease, task.job->transcript);
  try {
    open_session(task);
    give_prompt(task);
    ask_for_reply(task);
    task.state = THIMBLE_STATE_READING;
  } catch (const ApiError& error) {
    discard(task, error);
  }
}

void Scheduler::open_session(Task& task) {
  require_ok(task.session.open(model_.runtime(), task.lease.id.c_str()));
  require_ok(task.job->request.composed.reply.constrain(task.session));
}

void Scheduler::begin(Task& task) {
  uint64_t stored_tokens = 0;
  uint64_t reused_tokens = 0;
  for (;;) {
    task.lease = sessions_.take(task.scope, task.job->transcript);
    open_session(task);
    stored_tokens = position_of(task.session);
    reused_tokens = give_prompt(task);
    if (reused_tokens > 0 || !task.lease.counts_on_prefix) break;
    close_session(task, /*keep=*/false);
    sessions_.forget_prefix(task.scope, task.job->transcript);
  }
  task.exact = reuse_for(task) != THIMBLE_REUSE_CHEAP || stored_tokens == 0;
  task.left_copy = false;
  task.reads_ahead =
      task.job->prompted == Prompted::again_later && options_.reuse != THIMBLE_REUSE_OFF;
  if (!task.reads_ahead) ask_for_reply(task);

  // A cheap rewind stops at the very edit, which would confirm a guess token by token.
  const bool rewound = reused_tokens + 1 < stored_tokens;
  const uint64_t cached_tokens = reused_tokens - (rewound ? reused_tokens % kPageTokens : 0);
  task.outcome.cached_tokens =
      task.turns == 0 ? cached_tokens : std::min(task.outcome.cached_tokens, cached_tokens);
  QueuePolicy::begin(task, reused_tokens);
}

void Scheduler::step() {
  if (tasks_.empty()) return;
  std::vector<thimble_session*> sessions;
  for (const Task& task : tasks_) sessions.push_back(task.session.get());
  std::vector events(sessions.size(), api::defaults<thimble_event>());
  const Stopwatch stopwatch;
  const api::Status status = thimble_step_batch(sessions.data(), sessions.size(), events.data());
  ++totals_.steps;
  totals_.step_seconds += stopwatch.seconds();

  auto event = events.begin();
  for (Task& task : tasks_) {
    if (!take_event(task, *event)) {
      task.state = THIMBLE_STATE_IDLE;
      discard(task,
              {503,
               "there is no memory to hold more of the reply; stream it, and read it as it comes"});
    } else if (task.state == THIMBLE_STATE_IDLE && task.reads_ahead) {
      end_reading_ahead(task);
    } else if (task.state == THIMBLE_STATE_IDLE) {
      event->finish != THIMBLE_FINISH_NONE ? finish(task) : discard(task, ApiError(status));
    }
    ++event;
  }
  tasks_.remove_if([](const Task& task) { return task.state == THIMBLE_STATE_IDLE; });

  // The first session with a prompt to read gets the step's spare tokens, so they take turns.
  const auto reader = std::ranges::find(tasks_, THIMBLE_STATE_READING, &Task::state);
  if (reader != tasks_.end()) tasks_.splice(tasks_.end(), tasks_, reader);
}

// False if there is no room for its text.
bool Scheduler::take_event(Task& task, const thimble_event& event) {
  // The step only handed out other sessions' drafts, so it is no part of this one's turn.
  if (task.state == THIMBLE_STATE_REPLYING && event.state == THIMBLE_STATE_REPLYING &&
      event.token == THIMBLE_NO_TOKEN && event.text_bytes == 0 && event.call_count == 0 &&
      event.evicted_slots == 0) {
    return true;
  }
  task.state = event.state;
  ++task.steps;
  ++totals_.session_steps;
  totals_.evicted_slots += event.evicted_slots;
  if (event.token != THIMBLE_NO_TOKEN) {
    ++totals_.reply_tokens;
    if (task.most_reply_tokens == 0) {
      ++totals_.first_tokens;
      totals_.first_token_seconds += task.job->age.seconds();
    }
    task.most_reply_tokens = std::max(task.most_reply_tokens, ++task.outcome.reply_tokens);
  }
  task.outcome.cut = event.finish == THIMBLE_FINISH_LENGTH;
  if (task.reads_ahead) return true;
  task.job->transcript.add_reply(event);
  return task.job->add(event);
}

void Scheduler::finish(Task& task) {
  last_cache_ = describe(task);
  Outcome& outcome = task.outcome;
  outcome.prompt_tokens = last_cache_.tokens - outcome.reply_tokens;
  for (const thimble_cache_stats& layer : last_cache_.layers)
    outcome.evicted_slots += layer.evicted_slots;
  ++totals_.finished;
  totals_.prompt_tokens += outcome.prompt_tokens;
  totals_.cached_tokens += outcome.cached_tokens;
  release(task);
  task.job->end(outcome);
  if (!options_.stats) return;
  note("prompt {} tokens, {} reused | reply {}{}{} | {} slots evicted | {:.2f} s",
       outcome.prompt_tokens, outcome.cached_tokens, outcome.reply_tokens,
       outcome.cut ? ", cut" : "", outcome.drafts.clause(), outcome.evicted_slots,
       task.job->age.seconds());
}

// Its next turn finds the session as any request would, if the store has kept it. A reply starts
// again, since a session that is closed forgets how it was sampling.
void Scheduler::preempt(Task& task) {
  ++totals_.preempted;
  task.job->transcript.forget_reply();
  close_session(task, /*keep=*/true);
  task.job->restart();
  task.outcome.reply_tokens = 0;
  task.outcome.drafts = {};
  task.state = THIMBLE_STATE_READING;
  task.waiting = {};
}

// Once a turn, since a call between two steps costs a reply some of what its drafts gain.
void Scheduler::count_drafts(Task& task) {
  if (!task.start_stats) return;
  task.outcome.drafts =
      DraftCounts::between(*task.start_stats, statistics_of<thimble_session_stats>(task.session));
  totals_.drafts += task.outcome.drafts;
  task.start_stats.reset();
}

void Scheduler::close_session(Task& task, bool keep) {
  count_drafts(task);
  task.session.close();
  if (folder_ != nullptr) unsaved_ = Changes{unsaved_.value_or(Changes()).since_first, {}};
  // Of many choices only the last is kept, or they would push every other chat out of the store.
  if (keep && !task.left_copy && options_.reuse != THIMBLE_REUSE_OFF) {
    sessions_.put_back(task.lease, task.job->transcript);
  } else {
    static_cast<void>(model_.runtime().remove(task.lease.id.c_str()));
  }
}

// The client hears of the end only after this, so its next request finds the session and its place.
void Scheduler::release(Task& task, bool keep) {
  close_session(task, keep);
  const std::lock_guard lock(mutex_);
  --running_;
}

void Scheduler::discard(Task& task, const ApiError& error) {
  release(task, /*keep=*/false);
  task.job->fail(error);
}

// What was computed is kept, since a client that gave up often tries again.
void Scheduler::drop_abandoned() {
  tasks_.remove_if([this](Task& task) {
    if (!task.job->abandoned()) return false;
    ++totals_.abandoned;
    release(task);
    return true;
  });
}

CacheMetrics Scheduler::describe(const Task& task) const {
  return {task.state, position_of(task.session),
          stats_by_layer(task.session, model_.shape().layers)};
}

// A busy runtime would keep another thread waiting for its lock, so that asks this one instead.
Metrics Scheduler::metrics() {
  std::unique_lock lock(mutex_);
  metrics_wanted_ = true;
  wanted_.notify_one();
  const uint64_t stale = metrics_version_;
  published_.wait(lock, [&] { return metrics_version_ != stale || !open_; });
  if (!open_) throw stopping();
  return metrics_;
}

void Scheduler::publish_metrics() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(metrics_wanted_, false)) return;
  metrics_ = {totals_, model_.store_stats(), tasks_.size(), queue_.size(),
              Preparation::under_way()};
  for (const Task& task : tasks_) metrics_.caches.push_back(describe(task));
  if (tasks_.empty() && last_cache_.tokens > 0) metrics_.caches.push_back(last_cache_);
  ++metrics_version_;
  published_.notify_all();
}

}  // namespace thimble::host::serve
