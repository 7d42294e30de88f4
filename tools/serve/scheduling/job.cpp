#include "tools/serve/scheduling/job.h"

#include <algorithm>
#include <utility>

namespace thimble::host::serve {

namespace {

// What is not text is counted as the text that would take as much in a document.
constexpr uint64_t kTextBytesPerLogprob = 32;
constexpr uint64_t kTextBytesPerCall = 64;

}  // namespace

uint64_t Progress::call_bytes() const {
  uint64_t bytes = 0;
  for (const chat::CallDelta& call : calls)
    bytes += call.arguments.size() + (call.name.empty() ? 0 : kTextBytesPerCall);
  return bytes;
}

uint64_t Progress::text_bytes() const {
  if (logprobs.empty()) return text.size();
  return text.size() + kTextBytesPerLogprob * logprobs.size() * (1 + logprobs.front().top.size());
}

Job::Job(Request& parsed, const Model& model, Prompted how_often)
    : request(parsed),
      prompted(how_often),
      transcript(request),
      prepared(parsed, model),
      reply_room_(request.reservation.memory()) {}

Job::~Job() {
  abandoned_ = true;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !lent_; });
}

Job::Loan Job::lend() {
  lent_ = true;
  return Loan(this);
}

void Job::GiveBack::operator()(Job* job) const {
  const std::lock_guard lock(job->mutex_);
  job->lent_ = false;
  job->changed_.notify_one();
}

template <class Change>
void Job::report(bool wakes_client, const Change& change) {
  {
    const std::lock_guard lock(mutex_);
    change();
    has_update_ = has_update_ || wakes_client;
  }
  // Waking a thread takes a core from the model.
  if (wakes_client) changed_.notify_one();
}

void Job::start() {
  report(request.stream, [this] { progress_.started = true; });
}

// Returns how many of the reply's next bytes, at their end, the client has not had.
size_t Job::count_new_bytes(size_t bytes) {
  generated_.bytes += bytes;
  const uint64_t new_bytes = generated_.bytes - std::min(generated_.bytes, given_.bytes);
  given_.bytes += new_bytes;
  return static_cast<size_t>(new_bytes);
}

std::vector<thimble_call_delta> Job::keep_new_calls(const thimble_event& event) {
  std::vector<thimble_call_delta> kept;
  for (thimble_call_delta call : std::span(event.calls, event.call_count)) {
    call.starts = call.starts && count_new_bytes(1) > 0;
    const size_t new_bytes = count_new_bytes(call.arguments_bytes);
    call.arguments += call.arguments_bytes - new_bytes;
    call.arguments_bytes = new_bytes;
    call.ends = call.ends && count_new_bytes(1) > 0;
    if (call.starts || new_bytes > 0 || call.ends) kept.push_back(call);
  }
  return kept;
}

bool Job::add(const thimble_event& event) {
  const std::span logprobs = prepared.logprobs();
  if (event.token != THIMBLE_NO_TOKEN && !logprobs.empty()) ++generated_.tokens;
  const bool new_token = generated_.tokens > given_.tokens;
  if (new_token) ++given_.tokens;
  const size_t new_bytes = count_new_bytes(event.text_bytes);
  const std::vector<thimble_call_delta> calls = keep_new_calls(event);
  if (new_bytes == 0 && !new_token && calls.empty()) return true;

  uint64_t unsent_bytes = 0;
  report(request.stream, [&] {
    progress_.text.append(event.text + event.text_bytes - new_bytes, new_bytes);
    chat::append_deltas({.calls = calls.data(), .call_count = calls.size()}, progress_.calls);
    if (new_token)
      progress_.logprobs.push_back({logprobs[0], {logprobs.begin() + 1, logprobs.end()}});
    unsent_bytes = progress_.text_bytes() + progress_.call_bytes();
  });
  return reply_room_.grow_to(unsent_bytes);
}

void Job::restart() {
  generated_ = {};
  if (request.stream) return;
  given_ = {};
  report(false, [this] {
    progress_.text.clear();
    progress_.calls.clear();
    progress_.logprobs.clear();
  });
}

void Job::end(const Outcome& outcome) {
  report(true, [&] { progress_.outcome = outcome; });
}

void Job::fail(const ApiError& error) {
  report(true, [&] { progress_.error = error; });
}

Progress Job::poll(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [this] { return has_update_; })) return {};
  has_update_ = false;
  return {progress_.started,
          std::exchange(progress_.text, {}),
          std::exchange(progress_.calls, {}),
          std::exchange(progress_.logprobs, {}),
          progress_.outcome,
          progress_.error};
}

}  // namespace thimble::host::serve
