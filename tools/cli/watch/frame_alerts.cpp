#include "tools/cli/watch/frame_alerts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <optional>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/output_file.h"

namespace thimble::host::cli {
namespace {

std::string local_time(double unix_seconds) {
  const auto seconds = static_cast<time_t>(unix_seconds);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%F %T", localtime_r(&seconds, &parts))};
}

}  // namespace

FrameAlerts::FrameAlerts(const WatchOptions& options)
    : alerts_(options.alerts, {}, options.json),
      folder_(options.events_folder),
      probabilities_(options.alerts.questions.size()) {
  for (const std::string& question : options.alerts.questions)
    questions_.push_back(api::text(question));
  if (folder_.empty()) return;
  make_folder(folder_);
  if (access(folder_.c_str(), W_OK | X_OK) != 0) throw system_failure("write in", folder_, errno);
}

void FrameAlerts::judge(Model& model) {
  check(model.session().judge_frame(questions_, probabilities_.data()));
}

void FrameAlerts::report(const Frame& frame, uint64_t number, double timestamp_seconds) {
  std::optional<Json> saved;  // Events that start together share it.
  for (size_t question = 0; question < questions_.size(); ++question) {
    const std::optional<bool> starts = alerts_.update(question, probabilities_[question]);
    if (!starts) continue;
    Json details = {{"frame", number}, {"timestamp_seconds", timestamp_seconds}};
    std::string where = fmt::format("frame {} at {:.1f} s", number, timestamp_seconds);
    if (frame.unix_seconds > 0) {
      details["unix_seconds"] = frame.unix_seconds;
      where += ", " + local_time(frame.unix_seconds);
    }
    if (*starts && !folder_.empty()) {
      if (!saved) saved.emplace(save(frame.picture, number));
      details["picture"] = *saved;
      if (saved->is_string()) where += " | " + saved->get<std::string>();
    }
    alerts_.report(question, *starts, probabilities_[question], where, details);
  }
}

// Returns the path, or null: the alert is worth more than its picture.
Json FrameAlerts::save(const pictures::Picture& picture, uint64_t frame) const {
  // Each run without a session counts from zero, and must not replace an earlier run's pictures.
  std::filesystem::path path =
      std::filesystem::path(folder_) / fmt::format("event-{:06}.png", frame);
  for (uint64_t other = 1; is_taken(path); ++other)
    path.replace_filename(fmt::format("event-{:06}-{}.png", frame, other));
  try {
    const std::vector<uint8_t> png = pictures::encode_png(picture);
    write_file(path, std::string(png.begin(), png.end()));
    return path.native();
  } catch (const Failure& failure) {
    note("The event's picture is not saved: {}", failure.what());
    return nullptr;
  }
}

}  // namespace thimble::host::cli
