#include "tools/convert/base/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include "tools/host/console.h"

namespace thimble::convert {
namespace {

// Progress that cannot be shown is no reason to stop, so the result goes unchecked.
void show(std::FILE* stream, const std::string& text) {
  static_cast<void>(std::fputs(text.c_str(), stream));
}

constexpr std::array kStageNames = {
    "reading",     "probing layers", "ranking matrices", "writing calibration text",
    "calibrating", "converting",     "measuring"};
constexpr uint64_t kBarCells = 20;

// Any sooner, an estimate would be mostly chance.
constexpr double kLeastTimedSeconds = 2;
constexpr double kLeastTimedFraction = 0.02;

double fraction_of(uint64_t done, uint64_t total) {
  return done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
}

// A bar that wrapped could not be drawn over.
std::string_view fitted(std::string_view label, std::FILE* terminal) {
  constexpr size_t kOtherColumns = kBarCells + sizeof "[] : 99%, 100 min left";
  winsize size{};
  if (ioctl(fileno(terminal), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return label;
  return label.substr(0, std::max<size_t>(size.ws_col, kOtherColumns) - kOtherColumns);
}

std::string time_left(double seconds) {
  return seconds < 90 ? fmt::format(", {:.0f} s left", std::ceil(seconds))
                      : fmt::format(", {:.0f} min left", seconds / 60);
}

}  // namespace

Progress::Progress(std::FILE* stream, Clock clock)
    : stream_(stream), terminal_(isatty(fileno(stream)) != 0), clock_(std::move(clock)) {}

double Progress::steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Progress::expect(Shares shares) {
  if (stream_ == nullptr) return;
  shares_ = std::move(shares);
  fractions_.clear();
  stages_start_seconds_ = clock_();
}

void Progress::update(Stage stage, uint64_t done, uint64_t total) {
  const char* name = kStageNames[static_cast<size_t>(stage)];
  if (!shares_.contains(stage)) return update(name, done, total);
  fractions_[stage] = fraction_of(done, total);
  double passed = 0;
  double all = 0;
  for (const auto& [each, share] : shares_) {
    passed += share * fractions_[each];
    all += share;
  }
  draw(name, passed / all, passed / all, stages_start_seconds_);
}

void Progress::update(std::string_view task, uint64_t done, uint64_t total) {
  if (stream_ == nullptr) return;
  const double fraction = fraction_of(done, total);
  if (task != task_) {
    task_ = task;
    task_start_seconds_ = clock_();
    task_start_fraction_ = fraction;
  }
  draw(task, fraction, fraction - task_start_fraction_, task_start_seconds_);
}

void Progress::draw(std::string_view label, double fraction, double timed_fraction,
                    double start_seconds) {
  const auto percent = static_cast<uint64_t>(100 * fraction);
  const uint64_t step = terminal_ ? 1 : 25;
  if (label == label_ && percent / step == percent_ / step) return;
  label_ = label;
  percent_ = percent;

  const double seconds = clock_() - start_seconds;
  const bool timed =
      percent < 100 && seconds >= kLeastTimedSeconds && timed_fraction >= kLeastTimedFraction;
  const std::string left = timed ? time_left(seconds * (1 - fraction) / timed_fraction) : "";
  clear_line();
  line_drawn_ = terminal_ && percent < 100;
  const std::string cells(static_cast<size_t>(percent * kBarCells / 100), '#');
  show(stream_, line_drawn_ ? fmt::format("[{:{}}] {}: {}%{}", cells, kBarCells,
                                          fitted(label, stream_), percent, left)
                            : fmt::format("{}: {}%{}\n", label, percent, left));
}

void Progress::say(std::string_view label, std::string_view message) {
  if (stream_ == nullptr) return;
  clear_line();
  show(stream_, fmt::format("{}: {}\n", label, host::printable(message)));
}

void Progress::clear_line() {
  if (line_drawn_) show(stream_, "\r\033[K");
  line_drawn_ = false;
}

}  // namespace thimble::convert
