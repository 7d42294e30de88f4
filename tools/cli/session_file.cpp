#include "tools/cli/session_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "tools/cli/failure.h"

namespace thimble::cli {
namespace {

void check_loaded(const thimble_status& status, const std::string& path) {
  if (api::ok(status)) return;
  std::string message = fmt::format("cannot load {}: {}", path, status.reason);
  if (status.code == THIMBLE_ERROR_MISMATCH && status.needed > 0) {
    message += fmt::format("; --cache {} would open it, with no --budget", status.needed);
  }
  throw Failure(Exit::bad_input, message);
}

// A save writes a draft beside the file, so the folder counts too.
void require_writable(const std::string& path) {
  std::error_code error;
  const auto file = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  if (error) throw system_failure("save", path, error.value());
  if ((access(file.c_str(), W_OK) != 0 && errno != ENOENT) ||
      access(file.parent_path().c_str(), W_OK | X_OK) != 0) {
    throw system_failure("save", path, errno);
  }
}

}  // namespace

void load_session(Model& model, const std::string& path) {
  check_loaded(model.session().load(path.c_str()), path);
}

void save_session(Model& model, const std::string& path) {
  const api::Status status = model.session().save(path.c_str());
  if (api::ok(status)) return;
  throw Failure(Exit::bad_input, fmt::format("cannot save {}: {}", path, status.reason));
}

void resume_session(Model& model, const std::string& path, Stream stream) {
  const api::Status status = model.session().load(path.c_str());
  if (status.code != THIMBLE_ERROR_NOT_FOUND) check_loaded(status, path);
  const bool holds_frames = model.frame_stats().frames > 0;
  if (model.session_stats().position > 0 && holds_frames != (stream == Stream::frames)) {
    throw Failure(Exit::bad_input,
                  path + (holds_frames ? " holds frames; give it to `thimble watch`"
                                       : " holds a conversation; name another file for frames"));
  }
  require_writable(path);
}

}  // namespace thimble::cli
