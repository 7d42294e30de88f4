#include "tools/serve/scheduling/queue_policy.h"

#include <algorithm>
#include <utility>

namespace thimble::host::serve {
namespace {

constexpr uint32_t kMostOvertakings = 4;
constexpr uint64_t kResumedTurnSteps = 4;
constexpr uint32_t kFreeRestarts = 8;  // Of a prompt, before short ones must wait for it.

// A reply that is preempted is generated again from its start, so only a runaway is.
constexpr uint64_t kLongReplyTokens = 1024;
constexpr double kLongWaitSeconds = 5;

uint64_t cost_of(const Task& task) {
  constexpr uint64_t kLeastBytes = 512;  // About a step.
  return std::max(task.work_bytes + kBytesPerToken * task.most_reply_tokens, kLeastBytes);
}

bool is_much_shorter(const Task& one, const Task& other) {
  return 4 * cost_of(one) <= cost_of(other);
}

bool should_preempt(const Task& running, const Task& waiting) {
  if (running.steps < running.turn_steps || !is_much_shorter(waiting, running)) return false;
  if (running.most_reply_tokens == 0) return true;
  // What has been streamed must come out the same again.
  return running.most_reply_tokens >= kLongReplyTokens &&
         waiting.waiting.seconds() >= kLongWaitSeconds &&
         (running.exact || !running.job->request.stream);
}

Tasks::iterator longest_of(Tasks& tasks, const auto& qualifies) {
  auto longest = tasks.end();
  for (auto task = tasks.begin(); task != tasks.end(); ++task) {
    if (qualifies(*task) && (longest == tasks.end() || cost_of(*task) >= cost_of(*longest)))
      longest = task;
  }
  return longest;
}

}  // namespace

Tasks::iterator QueuePolicy::shortest(Tasks& queue) {
  const Task& least = *std::ranges::min_element(queue, {}, cost_of);
  return std::ranges::find_if(queue,
                              [&](const Task& task) { return !is_much_shorter(least, task); });
}

Tasks::iterator QueuePolicy::next(Tasks& queue) {
  const auto next = overtakings_ < kMostOvertakings ? shortest(queue) : queue.begin();
  overtakings_ = next == queue.begin() ? 0 : overtakings_ + 1;
  return next;
}

Tasks::iterator QueuePolicy::to_preempt(Tasks& running, const Task& waiting) {
  return longest_of(running, [&](const Task& task) { return should_preempt(task, waiting); });
}

Tasks::iterator QueuePolicy::to_reject(Tasks& full_queue, const Task& arriving) {
  return longest_of(full_queue, [&](const Task& task) {
    return task.is_newcomer() && is_much_shorter(arriving, task);
  });
}

void QueuePolicy::begin(Task& task, uint64_t start_tokens) {
  if (task.turns++ == 0) {
    // A session may prove of no use, and few tokens are longer than this.
    const uint64_t cached_bytes =
        std::min(task.lease.known_bytes, start_tokens * 2 * kBytesPerToken);
    const uint64_t prompt_bytes = task.job->request.prompt_bytes;
    task.work_bytes = prompt_bytes - std::min(prompt_bytes, cached_bytes);
  } else {
    task.turn_steps = std::max(task.turn_steps, kResumedTurnSteps);
    task.attempt_steps += task.steps;
    if (start_tokens <= task.start_tokens || task.most_reply_tokens > 0) {
      // Its work has been lost. Unless its turns grow, it might never end.
      const uint64_t lost_steps = std::exchange(task.attempt_steps, 0);
      if (++task.restarts > kFreeRestarts || task.most_reply_tokens > 0)
        task.turn_steps = 2 * lost_steps;
    }
  }
  task.start_tokens = start_tokens;
  task.steps = 0;
}

}  // namespace thimble::host::serve
