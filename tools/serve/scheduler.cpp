#include "tools/serve/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/output.h"

namespace thimble::serve {
namespace {

constexpr std::chrono::milliseconds kSignalLatency{100};
constexpr double kGraceSeconds = 2;

ApiError stopping() { return {503, "the server is stopping"}; }

thimble_plan plan_of(cli::Model& model) {
  thimble_plan plan;
  cli::check(model.runtime().memory_used(plan));
  return plan;
}

// Whoever gives a seed, or asks the same thing again at temperature 0, expects the same answer.
Chats::Copying copying_for(const cli::ReplyOptions& reply, int32_t reuse) {
  if (reuse != THIMBLE_REUSE_CHEAP || reply.seed) return Chats::Copying::none;
  return reply.settings.temperature == 0 ? Chats::Copying::as_before : Chats::Copying::any;
}

}  // namespace

Scheduler::Scheduler(cli::Model& model, const Options& options)
    : model_(model),
      options_(options),
      plan_(plan_of(model)),
      chats_(model.runtime(), plan_.stored_sessions) {
  if (model.shape().tile_pixels > 0) model.enable_images();
  cli::check(model.runtime().configure(options.parking));
  cli::check(model.runtime().start_parking());
}

void Scheduler::check_open() {
  const std::lock_guard lock(mutex_);
  if (!open_) throw stopping();
}

void Scheduler::submit(std::shared_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  if (!open_) throw stopping();
  std::erase_if(queue_, [](const auto& waiting) { return waiting->abandoned(); });
  if (running_ + queue_.size() >= plan_.sessions + options_.queue_length)
    throw ApiError(429, "the queue is full; try again shortly");
  queue_.push_back(std::move(job));
  wanted_.notify_one();
}

void Scheduler::run() {
  while (!cli::interrupted()) {
    drop_abandoned();
    // One job a step, so that a run of refusals or copies holds up no reply for long.
    if (std::shared_ptr<Job> job = next_job()) admit(std::move(job));
    step();
    publish_figures();
  }
  close_queue();
  for (const cli::Stopwatch grace; !tasks_.empty() && grace.seconds() < kGraceSeconds;) {
    drop_abandoned();
    step();
  }
  for (Task& task : tasks_) task.job->fail(stopping());
}

// With nothing else to do, it waits a little for one.
std::shared_ptr<Job> Scheduler::next_job() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty())
    wanted_.wait_for(lock, kSignalLatency, [this] { return !queue_.empty() || figures_wanted_; });
  std::erase_if(queue_, [](const auto& waiting) { return waiting->abandoned(); });
  if (queue_.empty() || tasks_.size() == plan_.sessions) return nullptr;
  std::shared_ptr<Job> job = std::move(queue_.front());
  queue_.pop_front();
  ++running_;
  return job;
}

void Scheduler::close_queue() {
  const std::lock_guard lock(mutex_);
  open_ = false;
  for (const std::shared_ptr<Job>& job : std::exchange(queue_, {})) job->fail(stopping());
  published_.notify_all();
}

void Scheduler::admit(std::shared_ptr<Job> job) {
  Task& task = tasks_.emplace_front(std::move(job));
  task.lease =
      chats_.take(task.job->transcript, copying_for(task.job->request.reply, options_.reuse));
  try {
    begin(task);
    task.job->start();
  } catch (const ApiError& error) {
    discard(task, error);
    tasks_.pop_front();
  }
}

void Scheduler::begin(Task& task) {
  Request& request = task.job->request;
  task.messages = cli::borrow(request.messages);
  task.text = api::text(request.text);
  const thimble_prompt prompt = {.struct_size = sizeof prompt,
                                 .messages = task.messages.data(),
                                 .message_count = task.messages.size(),
                                 .text = request.text.empty() ? nullptr : &task.text,
                                 .tokens = request.tokens.data(),
                                 .token_count = request.tokens.size(),
                                 .reuse = options_.reuse};
  require_ok(task.session.open(model_.runtime(), task.lease.id.c_str()));
  require_ok(task.session.constrain(request.schema));
  require_ok(task.session.prompt_whole(prompt, &task.ending.cached_tokens));
  require_ok(task.session.generate(request.reply.sampling()));
}

void Scheduler::step() {
  if (tasks_.empty()) return;
  std::vector<thimble_session*> sessions;
  for (const Task& task : tasks_) sessions.push_back(task.session.get());
  std::vector events(sessions.size(), api::defaults<thimble_event>());
  const cli::Stopwatch stopwatch;
  const api::Status status = thimble_step_batch(sessions.data(), sessions.size(), events.data());
  ++totals_.steps;
  totals_.session_steps += sessions.size();
  totals_.step_seconds += stopwatch.seconds();

  auto event = events.begin();
  for (Task& task : tasks_) {
    take_event(task, *event);
    if (task.state == THIMBLE_STATE_IDLE)
      event->finish != THIMBLE_FINISH_NONE ? finish(task) : discard(task, ApiError(status));
    ++event;
  }
  tasks_.remove_if([](const Task& task) { return task.state == THIMBLE_STATE_IDLE; });

  // The first session with a prompt to read gets the step's spare tokens, so they take turns.
  const auto reader = std::ranges::find(tasks_, THIMBLE_STATE_READING, &Task::state);
  if (reader != tasks_.end()) tasks_.splice(tasks_.end(), tasks_, reader);
}

void Scheduler::take_event(Task& task, const thimble_event& event) {
  task.state = event.state;
  totals_.evicted_slots += event.evicted_slots;
  if (event.token != THIMBLE_NO_TOKEN) {
    ++totals_.reply_tokens;
    if (task.ending.reply_tokens++ == 0) {
      ++totals_.first_tokens;
      totals_.first_token_seconds += task.job->age.seconds();
    }
  }
  task.ending.cut = event.finish == THIMBLE_FINISH_LENGTH;
  task.job->transcript.add_reply(event);
  if (event.text_bytes > 0) task.job->add_text({event.text, event.text_bytes});
}

void Scheduler::finish(Task& task) {
  last_cache_ = describe(task);
  Ending& ending = task.ending;
  ending.prompt_tokens = last_cache_.tokens - ending.reply_tokens;
  ++totals_.finished;
  totals_.prompt_tokens += ending.prompt_tokens;
  totals_.cached_tokens += ending.cached_tokens;
  put_away(task);
  task.job->end(ending);
  if (!options_.stats) return;
  cli::note(fmt::format("prompt {} tokens, {} reused | reply {}{} | {:.2f} s", ending.prompt_tokens,
                        ending.cached_tokens, ending.reply_tokens, ending.cut ? ", cut" : "",
                        task.job->age.seconds()));
}

// The client hears of the end only after this, so its next request finds the session and its place.
void Scheduler::put_away(Task& task, bool keep) {
  task.session.close();
  if (keep && options_.reuse != THIMBLE_REUSE_OFF) {
    chats_.put_back(task.lease, task.job->transcript);
  } else {
    static_cast<void>(model_.runtime().remove(task.lease.id.c_str()));
  }
  const std::lock_guard lock(mutex_);
  --running_;
}

void Scheduler::discard(Task& task, const ApiError& error) {
  put_away(task, /*keep=*/false);
  task.job->fail(error);
}

// What was computed is kept, since a client that gave up often tries again.
void Scheduler::drop_abandoned() {
  tasks_.remove_if([this](Task& task) {
    if (!task.job->abandoned()) return false;
    ++totals_.abandoned;
    put_away(task);
    return true;
  });
}

CacheFigures Scheduler::describe(const Task& task) const {
  thimble_session_stats stats;
  cli::check(task.session.statistics(stats));
  CacheFigures figures{task.state, stats.position};
  for (uint32_t layer = 0; layer < model_.shape().layers; ++layer)
    cli::check(task.session.statistics(figures.layers.emplace_back(), layer));
  return figures;
}

// A busy runtime would keep another thread waiting for its lock, so that asks this one instead.
Figures Scheduler::figures() {
  std::unique_lock lock(mutex_);
  figures_wanted_ = true;
  wanted_.notify_one();
  const uint64_t stale = figures_edition_;
  published_.wait(lock, [&] { return figures_edition_ != stale || !open_; });
  if (!open_) throw stopping();
  return figures_;
}

void Scheduler::publish_figures() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(figures_wanted_, false)) return;
  totals_.continued = chats_.continued();
  totals_.copied = chats_.copied();
  figures_ = {totals_, model_.store_stats(), tasks_.size(), queue_.size()};
  for (const Task& task : tasks_) figures_.caches.push_back(describe(task));
  if (tasks_.empty() && last_cache_.tokens > 0) figures_.caches.push_back(last_cache_);
  ++figures_edition_;
  published_.notify_all();
}

}  // namespace thimble::serve
