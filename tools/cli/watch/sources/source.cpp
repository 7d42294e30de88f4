#include "tools/cli/watch/sources/source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "tools/cli/common/url.h"
#include "tools/cli/watch/sources/ffmpeg.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

namespace fs = std::filesystem;

// Changes when the file is replaced or written to.
std::string version_of(const fs::path& path) {
  struct stat found {};
  if (stat(path.c_str(), &found) != 0) return "gone";
  return fmt::format("{} bytes at {}.{:09}", found.st_size, found.st_mtim.tv_sec,
                     found.st_mtim.tv_nsec);
}

class FolderSource final : public Source {
 public:
  explicit FolderSource(const SourceOptions& options)
      : options_(options),
        folder_(fs::canonical(options.name)),
        names_(pictures::list_picture_names(options.name)) {
    if (names_.empty()) fail("{} holds no pictures", options.name);
  }

  Arrival next(Frame& frame) override {
    if (next_ == names_.size()) {
      if (!place_.empty()) return Arrival::end;
      fail("{} holds no picture that can be read", options_.name);
    }
    const std::string& name = names_[next_++];
    frame.milliseconds = options_.milliseconds_of(frames_++);
    try {
      frame.picture = pictures::read_picture(fs::path(options_.name) / name);
    } catch (const std::runtime_error& error) {
      note("Skipped a frame: {}", error.what());
      return Arrival::not_yet;
    }
    place_ = place_of(name);
    return Arrival::frame;
  }

  std::string place() const override { return place_; }

  // By name, since old pictures may have been deleted and new ones added.
  bool resume(const std::string& place) override {
    const fs::path watched = place.substr(place.find('\n') + 1);
    const std::string name = watched.filename();
    if (watched.parent_path() != folder_) return false;
    std::error_code ignored;  // A name that is too long is one that does not exist.
    if (fs::exists(watched, ignored) && place != place_of(name)) return false;
    while (next_ < names_.size() && !pictures::natural_less(name, names_[next_])) {
      ++next_;
    }
    place_ = place;
    return true;
  }

 private:
  std::string place_of(const std::string& name) const {
    return version_of(folder_ / name) + '\n' + (folder_ / name).native();
  }

  SourceOptions options_;
  fs::path folder_;
  std::vector<std::string> names_;
  size_t next_ = 0;
  uint64_t frames_ = 0;
  std::string place_;
};

// Pictures end to end have no times, so each is a frame. Null for anything else.
const char* pictures_format(const std::string& start) {
  if (start.starts_with("\xFF\xD8")) return "jpeg_pipe";
  if (start.starts_with("\x89P")) return "png_pipe";
  return start.starts_with("P6") ? "ppm_pipe" : nullptr;
}

std::string filter_for(const char* pictures_format, float fps) {
  // Rounding up takes the frame that is showing at each tick.
  if (pictures_format == nullptr) return fmt::format("fps={:f}:round=up", fps);
  if (std::string_view(pictures_format) != "png_pipe") return "null";
  // Transparency is laid on white, as in a folder.
  return "format=rgba,split[top][copy];[copy]lutrgb=255:255:255:255[white];"
         "[white][top]overlay=format=rgb";
}

// A file or a pipe, which waits for us.
class VideoSource final : public Source {
 public:
  VideoSource(const SourceOptions& options, FfmpegInput input, std::string identity)
      : options_(options), input_(std::move(input)), identity_(std::move(identity)) {}

  Arrival next(Frame& frame) override {
    if (!ffmpeg_) {
      if (!input_.peek()) return Arrival::not_yet;
      const char* format = pictures_format(input_.start);
      if (format != nullptr) input_.flags.insert(input_.flags.end(), {"-f", format});
      ffmpeg_.emplace(input_, filter_for(format, options_.fps));
    }
    const Arrival arrival = ffmpeg_->read(frame.picture);
    // A seek would move the ticks, and ffmpeg's own count starts again when the size changes.
    if (arrival == Arrival::frame && passed_frames_ < earlier_frames_) {
      ++passed_frames_;
      return Arrival::not_yet;
    }
    if (arrival == Arrival::frame) frame.milliseconds = options_.milliseconds_of(frames_++);
    if (arrival == Arrival::end && (ffmpeg_->failed() || earlier_frames_ + frames_ == 0))
      fail("cannot watch {}: {}", input_.shown_name, ffmpeg_->failure_reason());
    return arrival;
  }

  std::string place() const override {
    if (identity_.empty()) return {};
    return fmt::format("{}\n{}", static_cast<double>(earlier_frames_ + frames_) / options_.fps,
                       identity_);
  }

  // By seconds, since --fps may differ.
  bool resume(const std::string& place) override {
    if (identity_.empty() || place.substr(place.find('\n') + 1) != identity_) return false;
    const double frames = std::strtod(place.c_str(), nullptr) * options_.fps;
    if (!(frames >= 0 && frames < 1e15)) return false;
    earlier_frames_ = static_cast<uint64_t>(std::ceil(frames - 1e-3));
    return true;
  }

 private:
  SourceOptions options_;
  FfmpegInput input_;
  std::string identity_;  // Empty for a pipe.
  std::optional<Ffmpeg> ffmpeg_;
  uint64_t earlier_frames_ = 0;  // Watched by earlier runs.
  uint64_t passed_frames_ = 0;   // Of those.
  uint64_t frames_ = 0;
};

// ffmpeg reads options, protocols and patterns into a name, so it gets the open file instead.
std::unique_ptr<Source> open_file_or_pipe(const SourceOptions& options) {
  const bool standard = options.name == "-";
  FfmpegInput input = {.shown_name = standard ? "standard input" : options.name};
  input.file = Descriptor(standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : open(options.name.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat found {};
  if (!input.file || fstat(input.file.get(), &found) != 0) {
    throw system_failure("read", input.shown_name, errno);
  }
  if (isatty(input.file.get()) != 0)
    fail(Exit::usage, "{} is a terminal; pipe a video into it", input.shown_name);

  // A file is opened anew, so that ffmpeg can seek to an index at its end.
  const bool regular = S_ISREG(found.st_mode);
  input.flags = {"-protocol_whitelist", regular ? "file" : "pipe"};
  input.url = regular ? "file:/dev/stdin" : "pipe:0";
  if (options.live) {
    if (regular) fail(Exit::usage, "--live is for a pipe, and not for a file");
    return open_live_source(options, std::move(input));
  }
  std::string identity;
  if (regular && !standard) {
    // ffmpeg would make up the rest of a JPEG that was cut short.
    const std::string ending = lowered(fs::path(options.name).extension());
    if (ending == ".jpg" || ending == ".jpeg") pictures::read_picture(options.name);
    identity = version_of(options.name) + '\n' + fs::canonical(options.name).native();
  }
  return std::make_unique<VideoSource>(options, std::move(input), identity);
}

std::unique_ptr<Source> open_url(const SourceOptions& options) {
  const std::string& url = options.name;
  check_stream_url(url);
  FfmpegInput input = {.url = url, .shown_name = without_secrets(url)};
  // Firewalls, NAT and containers lose UDP. It is left for a camera that offers nothing else.
  if (url.starts_with("rtsp")) input.url_options.emplace_back("rtsp_flags", "prefer_tcp");
  if (options.insecure) input.url_options.emplace_back("tls_verify", "0");
  if (const std::string& path = options.certificates_path; !path.empty()) {
    require_readable(path);
    if (path.find_first_of("\r\n") != path.npos) fail("--ca-file has a line break in its name");
    if (url.starts_with("rtsps") && !ffmpeg_checks_rtsp_certificates()) {
      fail(
          "this ffmpeg cannot check an rtsps camera's certificate, so --ca-file would protect "
          "nothing; install a newer one, or pass --insecure instead");
    }
    input.url_options.insert(input.url_options.end(), {{"tls_verify", "1"}, {"ca_file", path}});
  }
  return open_live_source(options, std::move(input));
}

}  // namespace

std::unique_ptr<Source> open_source(const SourceOptions& options) {
  const std::string& name = options.name;
  if (!is_url(name) && (options.insecure || !options.certificates_path.empty()))
    fail(Exit::usage, "--ca-file and --insecure are for a URL");
  if (name == "-") return open_file_or_pipe(options);
  struct stat found {};
  if (stat(name.c_str(), &found) != 0) {
    if (const int error = errno; !is_url(name)) throw system_failure("read", name, error);
    return open_url(options);
  }
  if (S_ISDIR(found.st_mode)) {
    if (options.live) fail(Exit::usage, "--live is for a pipe, and not for a folder");
    return std::make_unique<FolderSource>(options);
  }
  if (!S_ISCHR(found.st_mode)) return open_file_or_pipe(options);
  // Links stay as they are: one under /dev/v4l follows a camera that is plugged in again.
  return open_live_source(options,
                          {.flags = {"-f", "v4l2"}, .url = fs::absolute(name), .shown_name = name});
}

}  // namespace thimble::host::cli
