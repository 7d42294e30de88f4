#include "tools/cli/streams/question_input.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kLongestLineBytes = 65536;

bool is_standard_input(const std::string& name) {
  struct stat named {};
  struct stat standard {};
  return name == "-" || (stat(name.c_str(), &named) == 0 && fstat(STDIN_FILENO, &standard) == 0 &&
                         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

int open_questions(const std::string& source_name) {
  if (!is_standard_input(source_name)) return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  return isatty(STDIN_FILENO) == 0 ? open("/dev/tty", O_RDONLY | O_CLOEXEC) : -1;
}

}  // namespace

QuestionInput::QuestionInput(const std::string& source_name)
    : input_(open_questions(source_name)) {}

std::optional<std::string> QuestionInput::next() {
  for (;;) {
    const size_t end = unread_.find('\n');
    if (std::min(end, unread_.size()) > kLongestLineBytes)
      throw too_long("a question", kLongestLineBytes);
    if (end == unread_.npos && input_) {
      if (!read_more()) return std::nullopt;
      continue;
    }
    if (unread_.empty()) return std::nullopt;
    std::string line = unread_.substr(0, end);
    unread_.erase(0, line.size() + 1);
    if (!trimmed(line).empty()) return line;
  }
}

bool QuestionInput::read_more() {
  // A job in the background is stopped if it reads its terminal.
  const pid_t foreground = tcgetpgrp(input_.get());
  if (foreground > 0 && foreground != getpgrp()) return false;
  pollfd waiting = {.fd = input_.get(), .events = POLLIN};
  if (poll(&waiting, 1, 0) <= 0) return false;

  std::array<char, 4096> buffer{};
  const ssize_t bytes = read(input_.get(), buffer.data(), buffer.size());
  if (bytes < 0 && (errno == EINTR || errno == EAGAIN)) return false;
  try {
    unread_ += decoder_.decode({buffer.data(), bytes > 0 ? static_cast<size_t>(bytes) : 0});
  } catch (const Failure& failure) {
    if (!from_terminal()) throw;
    note(std::string("Skipped a question: ") + failure.what());
  }
  if (bytes <= 0) input_ = {};
  return true;
}

}  // namespace thimble::host::cli
