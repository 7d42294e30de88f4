#include "tools/cli/chat/files.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/output_file.h"

namespace thimble::host::cli {

ChatFiles::ChatFiles(const ModelOptions& options, const std::string& session_path)
    : options_(options),
      session_path_(session_path),
      followed_(session_path.empty()
                    ? nullptr
                    : std::make_unique<SessionFile>(session_path, LockMode::refuse)) {}

void ChatFiles::save_changes(Model& model) {
  if (behind()) followed_->save(model);
  changed_ = false;
}

std::optional<std::string> ChatFiles::saved_name() const {
  return followed_ && !followed_->version().empty() ? std::optional(name()) : std::nullopt;
}

void ChatFiles::save_copy(Model& model, const std::string& path, Replace replace) {
  if (follows(path)) {
    if (replace == Replace::any) followed_->accept_changes();
    followed_->save(model);
    changed_ = false;
    return;
  }
  SessionFile copy(path, LockMode::refuse);
  if (replace == Replace::own && !copy.version().empty() &&
      !own_versions_.contains(copy.version())) {
    const std::optional<thimble_snapshot_info> saved = describe_session(options_, path);
    if (!saved || !is_cache(saved->label)) {
      fail(
          "{} holds something other than this conversation; name another file, or use /save! to "
          "replace a saved session",
          path);
    }
  }
  copy.save(model);
  own_versions_.insert(copy.version());
}

void ChatFiles::archive() {
  if (saved_name() && std::filesystem::exists(followed_->path())) {
    const std::unique_ptr<SessionFile> archived = unused_file();
    if (std::rename(followed_->path().c_str(), archived->path().c_str()) != 0)
      throw system_failure("keep the conversation as", archived->name(), errno);
    followed_->accept_changes();
    note("The conversation so far is kept as {}.", archived->name());
  }
  own_versions_.clear();
}

void ChatFiles::switch_to(const std::string& path, const std::function<void()>& load) {
  const bool reloads = follows(path);
  std::unique_ptr<SessionFile> next;
  if (std::error_code absent; !reloads &&
                              std::filesystem::equivalent(path, session_path_, absent) &&
                              name() != session_path_) {
    next = std::make_unique<SessionFile>(session_path_, LockMode::refuse);
  } else if (!reloads && saved_name()) {
    next = unused_file();
  }
  const std::string version = file_version(path);
  load();
  own_versions_ = {version};
  if (reloads) followed_->accept_changes();
  // A new name gets no file until there is something new to put in it.
  changed_ = followed_ && !reloads && !next && name() == session_path_;
  if (!next) return;
  note("Further turns are saved to {}, and no other file changes.", next->name());
  followed_ = std::move(next);
}

// Beside talk.ths, the first of talk.1.ths, talk.2.ths and so on that is free.
std::unique_ptr<SessionFile> ChatFiles::unused_file() const {
  const std::filesystem::path session(session_path_);
  const std::filesystem::path stem = followed_->path().parent_path() / session.stem();
  for (uint64_t number = 1;; ++number) {
    const std::string name =
        fmt::format("{}.{}{}", stem.native(), number, session.extension().native());
    if (is_taken(name) || is_taken(SessionLock::path_for(name))) continue;
    auto file = std::make_unique<SessionFile>(name, LockMode::refuse);
    if (!is_taken(name)) return file;
  }
}

}  // namespace thimble::host::cli
