#include "tools/cli/watch/frame_alerts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/output_file.h"

namespace thimble::host::cli {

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

void FrameAlerts::report(const pictures::Picture& picture, uint64_t frame,
                         double timestamp_seconds) {
  std::optional<Json> saved;  // Events that start together share it.
  for (size_t question = 0; question < questions_.size(); ++question) {
    const std::optional<bool> starts = alerts_.update(question, probabilities_[question]);
    if (!starts) continue;
    Json details = {{"frame", frame}, {"timestamp_seconds", timestamp_seconds}};
    std::string where = fmt::format("frame {} at {:.1f} s", frame, timestamp_seconds);
    if (*starts && !folder_.empty()) {
      if (!saved) saved.emplace(save(picture, frame));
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
