#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>

#include "tools/cli/watch/sources/ffmpeg.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

using namespace std::string_view_literals;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kShortestPause{0.5};
constexpr Seconds kLongestPause{30};

class LiveSource final : public Source {
 public:
  LiveSource(SourceOptions options, FfmpegInput input)
      : options_(std::move(options)), input_(std::move(input)) {
    // Many cameras send no times, or wrong ones. From a slow one, ffmpeg would hold back many
    // seconds of frames, to learn their rate and to decode several at once.
    input_.flags.insert(input_.flags.end(),
                        {"-use_wallclock_as_timestamps", "1", "-thread_type", "slice"});
    input_.demuxer_options = {{"fpsprobesize", "0"}, {"analyzeduration", "1"}};
  }

  Arrival next(Frame& frame) override {
    if (!reader_.joinable()) {
      reader_ = std::jthread([this](const std::stop_token& stop) { read(stop); });
    }
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPollInterval, [this] { return unseen_frames_ > 0 || ended_; });
    if (unseen_frames_ > 0) {
      std::swap(frame, newest_);
      frame.dropped_frames = std::exchange(unseen_frames_, 0) - 1;
      return Arrival::frame;
    }
    if (failure_) std::rethrow_exception(failure_);
    return ended_ ? Arrival::end : Arrival::not_yet;
  }

 private:
  void read(const std::stop_token& stop) {
    std::exception_ptr failure;
    try {
      keep_connected(stop);
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    ended_ = true;
    changed_.notify_all();
  }

  // Some formats show a stream only when its first packet comes, and that may be after the sound's.
  void wait_for_video() {
    input_.demuxer_options = {{"fpsprobesize", "0"}};
    waits_for_video_ = true;
  }

  void keep_connected(const std::stop_token& stop) {
    while (input_.file && !stop.stop_requested() && !input_.peek()) {
    }
    // FLV and MPEG's program stream. A pipe cannot be read a second time, as a URL is.
    if (input_.start.starts_with("FLV") || input_.start.starts_with("\0\0\1\xBA"sv))
      wait_for_video();
    for (Seconds pause = kShortestPause; !stop.stop_requested();
         pause = std::min(2 * pause, kLongestPause)) {
      const uint64_t frames_before = frames_;
      std::string loss = read_until_lost(stop);
      if (missed_video_ && !input_.file && !waits_for_video_) {
        wait_for_video();
        loss = read_until_lost(stop);
      }
      if (loss.empty()) return;
      if (frames_ == 0 || input_.file) fail("cannot watch {}: {}", input_.shown_name, loss);
      if (frames_ > frames_before) pause = kShortestPause;
      note("Lost {} ({}); reconnecting in {:g} s.", input_.shown_name, loss, pause.count());
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, pause, [] { return false; });
    }
  }

  // Returns why. Nothing if we were told to stop, or a pipe came to its end.
  std::string read_until_lost(const std::stop_token& stop) {
    // The first frame of each tick. Unlike the fps filter, it neither waits nor fills gaps.
    Ffmpeg ffmpeg(
        input_,
        fmt::format("select='not(eq(floor(t*{0:f}),floor(prev_selected_t*{0:f})))'", options_.fps));
    const double longest_silence_seconds = options_.stall_seconds + 1 / options_.fps;
    for (Stopwatch silence; !stop.stop_requested();) {
      const Arrival arrival = ffmpeg.read(incoming_);
      if (arrival == Arrival::frame) {
        publish();
        silence = {};
      } else if (arrival == Arrival::end) {
        missed_video_ = ffmpeg.found_no_video();
        return input_.file && frames_ > 0 && !ffmpeg.failed() ? "" : ffmpeg.failure_reason();
      } else if (!input_.file && silence.seconds() > longest_silence_seconds) {
        return fmt::format("no frame came for {:.1f} s", longest_silence_seconds);
      }
    }
    return "";
  }

  void publish() {
    if (frames_++ == 0) since_first_ = {};
    const std::lock_guard lock(mutex_);
    std::swap(newest_.picture, incoming_);
    newest_.milliseconds = static_cast<uint64_t>(1e3 * since_first_.seconds());
    newest_.unix_seconds = unix_seconds();
    ++unseen_frames_;
    changed_.notify_all();
  }

  // The reader's own.
  SourceOptions options_;
  FfmpegInput input_;
  pictures::Picture incoming_;
  uint64_t frames_ = 0;
  Stopwatch since_first_;
  bool missed_video_ = false;
  bool waits_for_video_ = false;

  std::mutex mutex_;  // For all below.
  std::condition_variable_any changed_;
  Frame newest_;
  uint64_t unseen_frames_ = 0;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::jthread reader_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace

std::unique_ptr<Source> open_live_source(const SourceOptions& options, FfmpegInput input) {
  return std::make_unique<LiveSource>(options, std::move(input));
}

}  // namespace thimble::host::cli
