#include "tools/cli/streams/alert_program.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <system_error>
#include <utility>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/subprocess.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kMostWaitingEvents = 256;
constexpr std::streamsize kFirstLineBytes = 256;  // As much as Linux looks at.
constexpr std::chrono::milliseconds kReapInterval{5};

bool is_executable(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  if (name.find('/') != name.npos) return is_executable(name) ? std::optional(name) : std::nullopt;
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::filesystem::path path = std::filesystem::path(folder) / name; is_executable(path))
      return path;
  }
  return std::nullopt;
}

// An editor can leave a script that the system will not start.
void check_first_line(const std::filesystem::path& program) {
  std::string line(kFirstLineBytes, '\0');
  std::ifstream file(program, std::ios::binary);
  line.resize(file.read(line.data(), kFirstLineBytes).gcount());
  if (line.empty() || line.find('\0') != line.npos)
    return;  // It is no script, or not ours to read.
  line = line.substr(0, line.find('\n'));
  if (!line.starts_with("#!"))
    fail("--exec: {} does not start with #!, as in #!/bin/sh", program.native());
  if (line.ends_with('\r'))
    fail("--exec: {} has Windows line endings, so the system cannot start it", program.native());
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
  const std::optional<std::filesystem::path> program = find_program(name);
  if (!program) {
    fail("--exec: '{}' is not a program that can be run{}", name,
         name.find(' ') != name.npos ? "; there is no shell, so give each argument with --exec-arg"
         : is_executable(name)       ? "; write ./ before the name of one in this folder"
                                     : "");
  }
  check_first_line(*program);
  runner_ = std::jthread([this](const std::stop_token& stop) { run_each(stop); });
}

void AlertProgram::add(std::string event) {
  const std::scoped_lock held(mutex_);
  if (events_.size() > kMostWaitingEvents) {
    note("{} is too slow, so it misses the oldest of {} waiting events.", arguments_.front(),
         kMostWaitingEvents);
    events_.erase(events_.begin() + 1);
  }
  events_.push_back(std::move(event));
  added_.notify_one();
}

size_t AlertProgram::unfinished_events() const {
  const std::scoped_lock held(mutex_);
  return events_.size();
}

void AlertProgram::run_each(const std::stop_token& stop) {
  std::unique_lock held(mutex_);
  while (added_.wait(held, stop, [this] { return !events_.empty(); }) && !stop.stop_requested()) {
    const std::string event = events_.front();
    held.unlock();
    try {
      run(event, stop);
    } catch (const std::system_error& error) {
      note("Cannot run {}: {}.", arguments_.front(), error.code().message());
    }
    held.lock();
    events_.pop_front();
  }
}

void AlertProgram::run(const std::string& event, const std::stop_token& stop) const {
  using enum Subprocess::Sink;
  const std::string& name = arguments_.front();
  Subprocess program(arguments_, as_input(event), {standard_error, standard_error});
  const Stopwatch stopwatch;
  std::optional<int> status;
  while (!(status = program.reap_if_ended()) && stopwatch.seconds() < timeout_seconds_) {
    if (stop.stop_requested()) return;
    std::this_thread::sleep_for(kReapInterval);
  }
  if (!status) {
    note("{} was stopped after {} s; see --exec-timeout.", name, timeout_seconds_);
  } else if (WIFSIGNALED(*status)) {
    note("{} was ended by signal {}.", name, WTERMSIG(*status));
  } else if (WEXITSTATUS(*status) != 0) {
    note("{} failed with status {}.", name, WEXITSTATUS(*status));
  }
}

}  // namespace thimble::host::cli
