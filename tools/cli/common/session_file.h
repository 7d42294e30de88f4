// Saved sessions. A failure names the file, and leaves both it and the session as they were.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tools/cli/common/session_label.h"
#include "tools/cli/common/session_lock.h"
#include "tools/host/failure.h"
#include "tools/host/model/model.h"

namespace thimble::host::cli {

// Nothing unless the file is a session of this model. A load would say why not.
std::optional<thimble_snapshot_info> describe_session(const ModelOptions& options,
                                                      const std::string& path);

// Options that give no size take the file's, or as much of it as the machine can hold.
ModelOptions sized_for_session(const ModelOptions& options, const std::string& path);

// As a run with no session would have it, unless that would depend on the machine's free memory.
ModelOptions sized_for_fresh_start(const ModelOptions& options, const std::string& path);

// Says on standard error if a smaller cache made it evict. It refuses a log's session.
void load_session(Model& model, const std::string& path);

enum class Stream { text, frames, lines };

Failure wrong_stream(const std::string& path, Stream held);

// For --session: loads the file if it exists, and refuses one that holds another kind of stream.
void resume_session(Model& model, const std::string& path, Stream stream = Stream::text);

// Changes when the file is replaced or written to. Empty if there is no file, or nothing in it.
std::string file_version(const std::filesystem::path& path);

// A file that this process alone may replace. One that could not be saved is refused at once.
class SessionFile {
 public:
  SessionFile(const std::string& name, LockMode mode);

  // Refuses if a program that takes no lock has changed the file meanwhile.
  void save(Model& model);
  // Whatever the file holds now may be replaced.
  void accept_changes() { version_ = file_version(path_); }

  const std::string& name() const { return name_; }
  const std::filesystem::path& path() const { return path_; }  // With links followed.
  const std::string& version() const { return version_; }      // As locked, or last saved.
  bool is(const std::string& name) const;

 private:
  std::string name_;
  std::filesystem::path path_;
  SessionLock lock_;
  std::string version_;
};

}  // namespace thimble::host::cli
