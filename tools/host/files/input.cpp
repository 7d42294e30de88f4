#include "tools/host/files/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "tools/host/console.h"
#include "tools/host/interrupt.h"

namespace thimble::host {
namespace {

Descriptor open_for_reading(const std::string& path) {
  Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY));
  if (!file) throw system_failure("read", path, errno);
  return file;
}

}  // namespace

Input::Input(const std::string& path, Mode mode)
    : name_(path == "-" ? "standard input" : path), file_(open_for_reading(path)) {
  if (isatty(file_.get()) != 0) note("Type the text, then Ctrl-D on a line of its own.");
  if (mode == Mode::text) decoder_.emplace(TextSource{name_});
  read_ahead();
  check();
}

size_t Input::read(std::span<char> out) noexcept {
  read_ahead();
  const size_t bytes = lookahead_.copy(out.data(), out.size());
  lookahead_.erase(0, bytes);
  return bytes;
}

void Input::read_ahead() {
  while (lookahead_.empty() && !ended_ && !interrupted()) {
    std::array<char, 4096> buffer{};
    const ssize_t bytes = ::read(file_.get(), buffer.data(), buffer.size());
    if (bytes < 0 && errno == EINTR) continue;
    ended_ = bytes <= 0;
    try {
      if (bytes < 0) throw system_failure("read", name_, errno);
      const std::string_view piece(buffer.data(), bytes);
      lookahead_ = decoder_ ? decoder_->decode(piece) : piece;
    } catch (const Failure& failure) {
      failure_ = failure;
      ended_ = true;
    }
  }
}

void Input::check() const {
  if (failure_) throw Failure(*failure_);
}

std::string Input::read_all(size_t most_bytes) { return read_whole(*this, name_, most_bytes); }

Json Input::read_json() {
  constexpr JsonLimits kLimits = {.nesting = 128, .values = 1 << 21, .members = 1024};
  const std::string text = read_all(kMostPromptBytes);
  if (const std::string excess = find_excess(text, kLimits); !excess.empty())
    fail(Exit::over_budget, "{} has {}", name_, excess);
  return parse_json(text, name_);
}

std::optional<char> read_input_byte(void (*on_wake)()) noexcept {
  // A signal ends the wait. The timeout is for one that lands just before the wait begins.
  constexpr int kTimeoutMilliseconds = 500;
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (!interrupted()) {
    if (on_wake != nullptr) on_wake();
    if (poll(&input, 1, kTimeoutMilliseconds) <= 0) continue;
    char byte = 0;
    const ssize_t bytes = read(STDIN_FILENO, &byte, 1);
    if (bytes > 0) return byte;
    if (bytes == 0 || (errno != EINTR && errno != EAGAIN)) break;
  }
  return std::nullopt;
}

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) throw system_failure("read", path, errno);
}

}  // namespace thimble::host
