#include "tools/serve/job.h"

#include <utility>

namespace thimble::serve {

template <class Change>
void Job::report(bool is_news, const Change& change) {
  {
    const std::lock_guard lock(mutex_);
    change();
    has_news_ = has_news_ || is_news;
  }
  // Waking a thread takes a core from the model.
  if (is_news) changed_.notify_one();
}

void Job::start() {
  report(request.stream, [this] { progress_.started = true; });
}

void Job::add_text(std::string_view text) {
  report(request.stream, [&] { progress_.text += text; });
}

void Job::end(const Ending& ending) {
  report(true, [&] { progress_.ending = ending; });
}

void Job::fail(const ApiError& error) {
  report(true, [&] { progress_.error = error; });
}

Progress Job::look(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, patience, [this] { return has_news_; })) return {};
  has_news_ = false;
  return {progress_.started, std::exchange(progress_.text, {}), progress_.ending, progress_.error};
}

}  // namespace thimble::serve
