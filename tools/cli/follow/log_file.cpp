#include "tools/cli/follow/log_file.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "tools/cli/follow/rotation.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kMarkBytes = 1024;
constexpr size_t kEncodingMarkBytes = 4;

// A log's writers do not all turn to its new file at once.
constexpr double kHandoverSeconds = 0.5;

struct stat status_of(const Descriptor& file) {
  struct stat found {};
  fstat(file.get(), &found);
  return found;
}

Descriptor open_regular(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && S_ISREG(status_of(file).st_mode) ? std::move(file) : Descriptor();
}

std::string_view marked_bytes(std::string_view before) {
  return before.substr(before.size() - std::min(before.size(), kMarkBytes));
}

uint32_t checksum_of(std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

LogFile::LogFile(std::string path, Descriptor file, bool once)
    : path_(std::move(path)), once_(once) {
  move_to(std::move(file), 0);
}

ByteSource::Supply LogFile::read(std::string_view& bytes) {
  if (std::exchange(lost_place_, false)) return Supply::new_file;
  if (next_) move_to(std::exchange(next_, {}), 0);
  const struct stat status = status_of(file_);
  const std::string_view before = marked_bytes(window_);
  std::string window = read_at(file_, offset_ - before.size(), before.size() + kLogReadBytes);
  if (!window.starts_with(before)) return after_truncation();
  const size_t count = window.size() - before.size();
  if (count == 0) return at_end_of_file();
  status_ = status;
  window_ = std::move(window);
  offset_ += count;
  bytes = std::string_view(window_).substr(window_.size() - count);
  return Supply::bytes;
}

ByteSource::Supply LogFile::after_truncation() {
  if (Descriptor copy = find_holder(*mark(0))) {
    note("{} was copied and truncated, so the rest of the copy comes first.", path_);
    move_to(std::move(copy), offset_);
    is_copy_ = true;
    return Supply::bytes;
  }
  next_ = open_live();
  if (!next_) return once_ ? Supply::end : Supply::not_yet;
  note("{} was truncated, so it is read from its start.", path_);
  return Supply::truncated_file;
}

ByteSource::Supply LogFile::at_end_of_file() {
  if (!successor_) find_successor();
  if (!successor_) return once_ ? Supply::end : Supply::not_yet;
  const struct stat old = status_of(file_);

  // An editor, or sed -i, writes the same lines to a new file.
  if (offset_ > 0 && old.st_nlink == 0 && holds(successor_, *mark(0))) {
    move_to(std::exchange(successor_, {}), offset_);
    return Supply::bytes;
  }
  if (static_cast<uint64_t>(old.st_size) > offset_) return Supply::bytes;
  if (!once_ && !is_copy_ && since_succeeded_.seconds() < kHandoverSeconds) return Supply::not_yet;
  note("{} was rotated, so the next file is read from its start.", path_);
  note_compressed_after(modified_nanoseconds(old));
  // It may have been copied and truncated since it was seen.
  if (status_of(successor_).st_nlink > 0) next_ = open_next_rotated();
  if (!next_) next_ = std::exchange(successor_, {});
  return is_copy_ ? Supply::truncated_file : Supply::new_file;
}

// gzip and logrotate keep a file's time, so this one's own copy is not later.
void LogFile::note_compressed_after(int64_t modified_nanoseconds) const {
  for (const RotatedFile& file : list_rotated_files(path_)) {
    if (file.is_own && is_compressed(file.path) && file.modified_nanoseconds > modified_nanoseconds)
      note("{} is compressed, and is not read, so lines may be missing.", file.path.native());
  }
}

// It may be missing for a while, or lack its owner and mode, so this is no failure.
Descriptor LogFile::open_live() {
  errno = 0;
  Descriptor live = open_regular(path_);
  const int error = errno;
  const bool refused = !live && error != ENOENT;
  if (!std::exchange(noted_refusal_, refused) && refused) {
    note("Cannot read the new {}, and will keep trying: {}.", path_,
         error != 0 ? std::generic_category().message(error) : "it is not a regular file");
  }
  return live;
}

void LogFile::find_successor() {
  Descriptor live = open_live();
  const struct stat named = status_of(live);
  if (live && named.st_ino == status_.st_ino && named.st_dev == status_.st_dev) return;
  since_succeeded_ = {};
  successor_ = open_next_rotated();
  // While the new file is empty, its writer may have only the old one open.
  if (!successor_ && named.st_size > 0) successor_ = std::move(live);
}

Descriptor LogFile::open_next_rotated() const {
  const struct stat own = status_of(file_);
  const auto rotated = find_next_rotated(path_, own.st_ino, modified_nanoseconds(own));
  return rotated ? open_regular(*rotated) : Descriptor();
}

void LogFile::wait() { std::this_thread::sleep_for(kLogPollInterval); }

uint64_t LogFile::unread_bytes() const {
  const auto size = static_cast<uint64_t>(status_of(file_).st_size);
  struct stat live {};
  const bool replaced = stat(path_.c_str(), &live) == 0 && live.st_ino != status_.st_ino;
  return size - std::min(size, offset_) + (replaced ? static_cast<uint64_t>(live.st_size) : 0);
}

std::optional<FileMark> LogFile::mark(size_t bytes_back) const {
  const std::string_view before = std::string_view(window_).substr(0, window_.size() - bytes_back);
  const int64_t modified =
      before.empty() ? static_cast<int64_t>(unix_seconds() * 1e9) : modified_nanoseconds(status_);
  return FileMark{offset_ - bytes_back, checksum_of(marked_bytes(before)), status_.st_ino,
                  modified};
}

std::string LogFile::resume(const FileMark& mark) {
  Descriptor holder = find_holder(mark);
  if (!holder) {
    note(
        "The last line of the session is neither in {} nor in a plain rotated file beside it, so "
        "lines may be missing. It goes on from the start of the next file.",
        path_);
    if (const auto later = find_next_rotated(path_, /*inode=*/0, mark.modified_nanoseconds))
      next_ = open_regular(*later);
    lost_place_ = true;
    return {};
  }
  const uint64_t live_inode = status_.st_ino;
  move_to(std::move(holder), mark.offset);
  is_copy_ = status_.st_ino != mark.inode && status_.st_ino != live_inode;
  return read_at(file_, 0, static_cast<size_t>(std::min<uint64_t>(offset_, kEncodingMarkBytes)));
}

std::string LogFile::skip_to_end() {
  const auto size = static_cast<uint64_t>(status_of(file_).st_size);
  // A line that is still being written is taken whole, unless zeros show a wider encoding.
  const std::string last = read_before(file_, size);
  const size_t line_end = last.find_last_of("\r\n");
  const bool backs_up =
      last.find('\0') == last.npos && (line_end != last.npos || last.size() == size);
  move_to(std::exchange(file_, {}), size - (backs_up ? last.size() - (line_end + 1) : 0));
  return read_at(file_, 0, static_cast<size_t>(std::min<uint64_t>(offset_, kEncodingMarkBytes)));
}

// The file itself under any name; or else whatever has the log's name; or else the first copy that
// was made after the mark.
Descriptor LogFile::find_holder(const FileMark& mark) const {
  std::vector<std::string> paths = {path_};
  // No bytes tell whether a file has been truncated at its start, but a later copy does.
  if (mark.offset == 0) {
    if (const auto copy = find_next_rotated(path_, mark.inode, mark.modified_nanoseconds))
      paths.insert(paths.begin(), *copy);
  }
  for (const RotatedFile& file : list_rotated_files(path_)) {
    if (is_compressed(file.path)) {
      // A mark at the start fits any file, but its own may be this one.
      if (mark.offset == 0 && file.modified_nanoseconds >= mark.modified_nanoseconds) return {};
    } else if (file.inode == mark.inode) {
      paths.insert(paths.begin(), file.path);
    } else if (file.modified_nanoseconds >= mark.modified_nanoseconds) {
      paths.push_back(file.path);
    }
  }
  for (const std::string& path : paths) {
    if (Descriptor file = open_regular(path); file && holds(file, mark)) return file;
  }
  return {};
}

bool LogFile::holds(const Descriptor& file, const FileMark& mark) const {
  return static_cast<uint64_t>(status_of(file).st_size) >= mark.offset &&
         checksum_of(read_before(file, mark.offset)) == mark.checksum;
}

void LogFile::move_to(Descriptor file, uint64_t offset) {
  file_ = std::move(file);
  status_ = status_of(file_);
  is_copy_ = false;
  offset_ = offset;
  window_ = read_before(file_, offset);
  successor_ = {};
}

std::string LogFile::read_at(const Descriptor& file, uint64_t offset, size_t bytes) const {
  std::string text(bytes, '\0');
  const ssize_t count = pread(file.get(), text.data(), bytes, static_cast<off_t>(offset));
  if (count < 0) throw system_failure("read", path_, errno);
  text.resize(static_cast<size_t>(count));
  return text;
}

std::string LogFile::read_before(const Descriptor& file, uint64_t offset) const {
  const auto bytes = static_cast<size_t>(std::min<uint64_t>(offset, kMarkBytes));
  return read_at(file, offset - bytes, bytes);
}

}  // namespace thimble::host::cli
