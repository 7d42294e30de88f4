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
  // A socket or a device may give whole records, and drop what a short read leaves of one.
  PipeSource(std::string name, Descriptor input, bool has_records)
      : name_(std::move(name)), input_(std::move(input)), has_records_(has_records) {}

  Supply read(std::string_view& bytes) override {
    if (!is_ready_within({})) return Supply::not_yet;
    const ssize_t count =
        has_records_ ? ::read(input_.get(), buffer_.data(), buffer_.size()) : read_line();
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) return Supply::not_yet;
    if (count < 0) throw system_failure("read", name_, errno);
    bytes = {buffer_.data(), static_cast<size_t>(count)};
    return count > 0 ? Supply::bytes : Supply::end;
  }

  void wait() override { is_ready_within(kLogPollInterval); }

  uint64_t unread_bytes() const override {
    int bytes = 0;
    return ioctl(input_.get(), FIONREAD, &bytes) == 0 && bytes > 0 ? bytes : 0;
  }

 private:
  // A byte at a time, as a shell reads, so that the lines that we have no time for stay in the
  // pipe.
  ssize_t read_line() {
    const auto most = static_cast<ssize_t>(std::clamp<uint64_t>(unread_bytes(), 1, buffer_.size()));
    ssize_t count = 0;
    while (count < most) {
      if (const ssize_t result = ::read(input_.get(), &buffer_[count], 1); result <= 0)
        return count > 0 ? count : result;
      if (kLineEndBytes.find(buffer_[count++]) != kLineEndBytes.npos) break;
    }
    return count;
  }

  bool is_ready_within(std::chrono::milliseconds time) const {
    pollfd waiting = {.fd = input_.get(), .events = POLLIN};
    return poll(&waiting, 1, static_cast<int>(time.count())) > 0;
  }

  std::string name_;
  Descriptor input_;
  bool has_records_;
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
  return std::make_unique<PipeSource>(shown, std::move(input),
                                      !S_ISFIFO(found.st_mode) && !S_ISREG(found.st_mode));
}

}  // namespace thimble::host::cli
