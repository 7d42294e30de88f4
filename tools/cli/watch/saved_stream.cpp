#include "tools/cli/watch/saved_stream.h"

#include <fmt/format.h>

#include <filesystem>

#include "tools/cli/failure.h"
#include "tools/cli/input.h"
#include "tools/cli/output.h"
#include "tools/cli/session_file.h"

namespace thimble::cli {

SavedStream::SavedStream(Model& model, Source& source, const std::string& path)
    : model_(model), path_(path), bookmark_path_(path + ".bookmark") {
  resume_session(model, path, Stream::frames);
  const thimble_frame_stats stream = model.frame_stats();
  if (stream.frames == 0) return;
  const bool resumed =
      std::filesystem::exists(bookmark_path_) &&
      source.resume(Input(bookmark_path_, Input::Mode::bytes).read_all(kMostSettingBytes));
  note(fmt::format("Going on after the {} frames in {}{}.", stream.frames + stream.skipped_frames,
                   path, resumed ? ", past what they cover of this source" : ""));
}

void SavedStream::advance(const Source& source) { unsaved_bookmark_ = source.bookmark(); }

// In this order, a power cut between the two makes frames repeat, and never go missing.
void SavedStream::save() {
  since_save_ = {};
  if (!unsaved_bookmark_) return;
  save_session(model_, path_);
  if (unsaved_bookmark_->empty()) {
    std::error_code error;
    std::filesystem::remove(bookmark_path_, error);
    if (error) throw system_failure("remove", bookmark_path_, error.value());
  } else {
    write_file(bookmark_path_, *unsaved_bookmark_);
  }
  unsaved_bookmark_.reset();
}

void SavedStream::save_if_older(double seconds) {
  try {
    if (since_save_.seconds() >= seconds) save();
  } catch (const Failure& failure) {
    note(fmt::format("Not saved, but still watching: {}", failure.what()));
  }
}

}  // namespace thimble::cli
