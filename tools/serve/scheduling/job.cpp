#include "tools/serve/scheduling/job.h"

#include <algorithm>
#include <utility>

namespace thimble::host::serve {

namespace {

constexpr uint64_t kUncountedTextBytes = 256;  // A connection's own share covers these.
// A reply is copied into a document, and an escape writes a byte in six.
constexpr uint64_t kCopiesOfReply = 24;
constexpr uint64_t kTextBytesPerLogprob = 24;  // In a document it takes as much as this text.

}  // namespace

Job::Job(Request& parsed, const Model& model, Prompted how_often)
    : request(parsed),
      prompted(how_often),
      transcript(request),
      prepared(parsed, model),
      reply_reservation_(request.reservation.memory()),
      allowed_reply_bytes_(kUncountedTextBytes) {}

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

bool Job::add(const thimble_event& event) {
  const std::span logprobs = prepared.logprobs();
  generated_.bytes += event.text_bytes;
  if (event.token != THIMBLE_NO_TOKEN && !logprobs.empty()) ++generated_.tokens;
  const auto new_bytes =
      static_cast<size_t>(generated_.bytes - std::min(generated_.bytes, given_.bytes));
  const bool new_token = generated_.tokens > given_.tokens;
  if (new_bytes == 0 && !new_token) return true;
  given_ = {given_.bytes + new_bytes, given_.tokens + (new_token ? 1 : 0)};

  uint64_t unsent_bytes = 0;
  report(request.stream, [&] {
    progress_.text.append(event.text + event.text_bytes - new_bytes, new_bytes);
    if (new_token)
      progress_.logprobs.push_back({logprobs[0], {logprobs.begin() + 1, logprobs.end()}});
    unsent_bytes =
        progress_.text.size() + kTextBytesPerLogprob * progress_.logprobs.size() * logprobs.size();
  });
  if (unsent_bytes <= allowed_reply_bytes_) return true;
  allowed_reply_bytes_ = unsent_bytes + kUncountedTextBytes;
  return reply_reservation_.try_hold(kCopiesOfReply * allowed_reply_bytes_);
}

void Job::restart() {
  generated_ = {};
  if (request.stream) return;
  given_ = {};
  report(false, [this] {
    progress_.text.clear();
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
  return {progress_.started, std::exchange(progress_.text, {}),
          std::exchange(progress_.logprobs, {}), progress_.outcome, progress_.error};
}

}  // namespace thimble::host::serve
