#include "tools/cli/follow/byte_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "tools/cli/follow/log_file.h"
#include "tools/cli/follow/rotation.h"
#include "tools/host/failure.h"
#include "tools/host/files/descriptor.h"

namespace thimble::host::cli {
namespace {

// Standard input, a named pipe or a device.
class PipeSource final : public ByteSource {
 public:
  PipeSource(std::string name, Descriptor input)
      : name_(std::move(name)), input_(std::move(input)) {}

  Supply read(std::string_view& bytes) override {
    if (!is_ready_within({})) return Supply::not_yet;
    // A byte at a time and to the line's end, as a shell reads. What we have no time for then stays
    // in the pipe, for the next run.
    const auto most = static_cast<size_t>(std::clamp<uint64_t>(unread_bytes(), 1, buffer_.size()));
    size_t count = 0;
    ssize_t result = 0;
    while (count < most && (result = ::read(input_.get(), &buffer_[count], 1)) > 0) {
      if (buffer_[count++] == '\n') break;
    }
    bytes = {buffer_.data(), count};
    if (count > 0) return Supply::bytes;
    if (result == 0) return Supply::end;
    if (errno == EINTR || errno == EAGAIN) return Supply::not_yet;
    throw system_failure("read", name_, errno);
  }

  void wait() override { is_ready_within(kLogPollInterval); }

  uint64_t unread_bytes() const override {
    int bytes = 0;
    return ioctl(input_.get(), FIONREAD, &bytes) == 0 && bytes > 0 ? bytes : 0;
  }

 private:
  bool is_ready_within(std::chrono::milliseconds time) const {
    pollfd waiting = {.fd = input_.get(), .events = POLLIN};
    return poll(&waiting, 1, static_cast<int>(time.count())) > 0;
  }

  std::string name_;
  Descriptor input_;
  std::array<char, kLogReadBytes> buffer_{};
};

}  // namespace

std::unique_ptr<ByteSource> open_byte_source(const std::string& name, bool once) {
  const bool named = name != "-";
  const std::string shown = named ? name : "standard input";
  // Opening a named pipe would otherwise wait for its writer.
  Descriptor input(named ? open(name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                         : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  struct stat found {};
  if (!input || fstat(input.get(), &found) != 0) throw system_failure("read", shown, errno);
  if (S_ISDIR(found.st_mode)) throw system_failure("read", shown, EISDIR);
  if (is_compressed(name))
    fail("{} is compressed; expand it into a pipe, as in `zcat FILE | thimble follow MODEL -`",
         name);
  if (named && S_ISREG(found.st_mode))
    return std::make_unique<LogFile>(name, std::move(input), once);
  return std::make_unique<PipeSource>(shown, std::move(input));
}

}  // namespace thimble::host::cli
