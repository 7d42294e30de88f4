#include "tools/cli/streams/alert_program.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <utility>

#include "tools/host/console.h"
#include "tools/host/failure.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kMostWaitingEvents = 256;

bool is_executable(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0;
}

bool can_run(const std::string& name) {
  if (name.find('/') != name.npos) return is_executable(name);
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (is_executable(std::filesystem::path(folder) / name)) return true;
  }
  return false;
}

// A file in memory, since a pipe would hold us up if the program read none of it.
Descriptor as_input(const std::string& text) {
  Descriptor file(memfd_create("event", MFD_CLOEXEC));
  const int error = file ? write_all(file.get(), text) : errno;
  if (error != 0) throw std::system_error(error, std::generic_category());
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace

AlertProgram::AlertProgram(std::vector<std::string> arguments, float timeout_seconds)
    : arguments_(std::move(arguments)), timeout_seconds_(timeout_seconds) {
  const std::string& name = arguments_.front();
  if (can_run(name)) return;
  fail("--exec: '{}' is not a program that can be run{}", name,
       name.find(' ') != name.npos ? "; there is no shell, so give each argument with --exec-arg"
       : is_executable(name)       ? "; write ./ before the name of one in this folder"
                                   : "");
}

void AlertProgram::add(std::string event) {
  if (events_.size() == kMostWaitingEvents) {
    note("{} is too slow, so it misses the oldest of {} waiting events.", arguments_.front(),
         kMostWaitingEvents);
    events_.pop_front();
  }
  events_.push_back(std::move(event));
  poll();
}

void AlertProgram::poll() {
  if (running_) check_running();
  for (; !running_ && !events_.empty(); events_.pop_front()) start(events_.front());
}

void AlertProgram::check_running() {
  const std::string& name = arguments_.front();
  if (const std::optional<int> status = running_->reap_if_ended(); !status) {
    if (since_start_.seconds() < timeout_seconds_) return;
    note("{} was stopped after {} s; see --exec-timeout.", name, timeout_seconds_);
  } else if (WIFSIGNALED(*status)) {
    note("{} was ended by signal {}.", name, WTERMSIG(*status));
  } else if (WEXITSTATUS(*status) != 0) {
    note("{} failed with status {}.", name, WEXITSTATUS(*status));
  }
  running_.reset();
}

void AlertProgram::start(const std::string& event) {
  try {
    using enum Subprocess::Sink;
    running_.emplace(arguments_, as_input(event),
                     Subprocess::Wiring{standard_error, standard_error});
    since_start_ = {};
  } catch (const std::system_error& error) {
    note("Cannot run {}: {}.", arguments_.front(), error.code().message());
  }
}

}  // namespace thimble::host::cli
