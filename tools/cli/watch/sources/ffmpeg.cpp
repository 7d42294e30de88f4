#include "tools/cli/watch/sources/ffmpeg.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "tools/cli/common/url.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kLongestHeaderBytes = 32;
constexpr size_t kLongestLogLineBytes = 16384;

// Whatever a stream may lead to. None opens a file.
constexpr std::string_view kNetworkProtocols =
    "http,https,httpproxy,tcp,tls,udp,dtls,rtp,srtp,srt,rtmp,rtmps,crypto,data";

// Every user can read a command line. So a URL comes on standard input, as the only entry in a list
// for ffmpeg's concat demuxer.
Descriptor list_of(const FfmpegInput& input) {
  const auto quoted = [](const std::string& word) {
    return "'" + replace_all(word, "'", R"('\'')") + "'";
  };
  std::string list =
      fmt::format("file {}\noption protocol_whitelist {}\n", quoted(input.url), kNetworkProtocols);
  for (const FfmpegInput::Options* options : {&input.demuxer_options, &input.url_options}) {
    for (const auto& [name, value] : *options)
      list += fmt::format("option {} {}\n", name, quoted(value));
  }

  Descriptor file(memfd_create("source", MFD_CLOEXEC));
  if (!file || pwrite(file.get(), list.data(), list.size(), 0) != std::ssize(list))
    throw system_failure("start", "ffmpeg", errno);
  return file;
}

std::string given_name(const FfmpegInput& input) {
  return is_url(input.url) ? "pipe:0" : input.url;
}

std::vector<std::string> command(const FfmpegInput& input, const std::string& filter) {
  std::vector<std::string> words = {"ffmpeg", "-nostdin", "-loglevel", "repeat+error"};
  words.insert(words.end(), input.flags.begin(), input.flags.end());
  for (const auto& [name, value] : input.demuxer_options)
    words.insert(words.end(), {"-" + name, value});
  if (is_url(input.url)) {
    words.insert(words.end(), {"-f", "concat", "-safe", "0", "-auto_convert", "0",
                               "-protocol_whitelist", fmt::format("pipe,{}", kNetworkProtocols)});
  }
  // More threads in the encoder would hold frames back.
  words.insert(words.end(), {"-i", given_name(input), "-an", "-sn", "-vf", filter, "-fps_mode",
                             "passthrough", "-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1",
                             "-flush_packets", "1", "-f", "image2pipe", "pipe:1"});
  return words;
}

// It misses Ctrl-C, which would look to us like a lost source.
Subprocess start_ffmpeg(std::vector<std::string> words, const Descriptor& input) {
  try {
    return {std::move(words), input, {Subprocess::Sink::pipe, Subprocess::Sink::pipe}};
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOENT)
      throw system_failure("start", "ffmpeg", error.code().value());
    fail(
        "watching a video needs the ffmpeg program, which is not on the PATH; install it, or watch "
        "a folder of pictures");
  }
}

// Closes the pipe at its end.
size_t read_some(Descriptor& pipe, void* out, size_t capacity) {
  const ssize_t bytes = read(pipe.get(), out, capacity);
  if (bytes == 0 || (bytes < 0 && errno != EINTR)) pipe = {};
  return std::max<ssize_t>(bytes, 0);
}

}  // namespace

bool FfmpegInput::peek() {
  pollfd waiting{file.get(), POLLIN};
  if (poll(&waiting, 1, kPollInterval.count()) <= 0) return false;
  std::array<char, 8> bytes{};
  ssize_t count = pread(file.get(), bytes.data(), bytes.size(), 0);
  if (std::array<int, 2> ends{}; count < 0 && pipe2(ends.data(), O_CLOEXEC) == 0) {
    const Descriptor copy(ends[0]);
    const Descriptor copier(ends[1]);
    if (tee(file.get(), copier.get(), bytes.size(), SPLICE_F_NONBLOCK) > 0)
      count = read(copy.get(), bytes.data(), bytes.size());
  }
  start.assign(bytes.data(), std::max<ssize_t>(count, 0));
  return true;
}

bool ffmpeg_checks_rtsp_certificates() {
  const Subprocess help = start_ffmpeg({"ffmpeg", "-loglevel", "quiet", "-h", "demuxer=rtsp"}, {});
  return help.read_output().find("-ca_file") != std::string::npos;
}

void parse_ppm_header(const std::string& header, pictures::Picture& picture) {
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits fit.
  if (std::sscanf(header.c_str(), "P6 %9u %9u", &picture.width, &picture.height) != 2 ||
      !header.ends_with("\n255\n")) {
    fail("ffmpeg sent something other than a picture");
  }
  pictures::check_size(picture.width, picture.height);
}

Ffmpeg::Ffmpeg(const FfmpegInput& input, const std::string& filter)
    : input_(input),
      child_(is_url(input.url) ? start_ffmpeg(command(input, filter), list_of(input))
                               : start_ffmpeg(command(input, filter), input.file)) {}

Arrival Ffmpeg::read(pictures::Picture& picture) {
  const auto deadline = std::chrono::steady_clock::now() + kPollInterval;
  while (child_.output || child_.errors) {
    if (std::chrono::steady_clock::now() >= deadline) return Arrival::not_yet;
    std::array<pollfd, 2> pipes = {{{child_.output.get(), POLLIN}, {child_.errors.get(), POLLIN}}};
    if (poll(pipes.data(), pipes.size(), kPollInterval.count()) <= 0) return Arrival::not_yet;
    if (pipes[1].revents != 0) read_errors();
    if (pipes[0].revents != 0 && read_output()) {
      if (!std::exchange(flowing_, true) && !last_error_.empty()) note("ffmpeg: " + last_error_);
      std::swap(picture, partial_);
      return Arrival::frame;
    }
  }
  exit_status_ = child_.reap();
  return Arrival::end;
}

bool Ffmpeg::read_output() {
  if (missing_bytes_ > 0) {
    uint8_t* out = &partial_.rgb[partial_.rgb.size() - missing_bytes_];
    missing_bytes_ -= read_some(child_.output, out, missing_bytes_);
    return missing_bytes_ == 0;
  }
  char byte = 0;
  if (read_some(child_.output, &byte, 1) > 0) header_ += byte;
  if (std::ranges::count(header_, '\n') < 3 && header_.size() <= kLongestHeaderBytes) return false;
  with_error_context("cannot watch " + input_.shown_name,
                     [this] { parse_ppm_header(header_, partial_); });
  header_.clear();
  missing_bytes_ = size_t{3} * partial_.width * partial_.height;
  partial_.rgb.resize(missing_bytes_);
  return false;
}

void Ffmpeg::read_errors() {
  std::array<char, 1024> buffer{};
  const size_t bytes = read_some(child_.errors, buffer.data(), buffer.size());
  for (const char byte : std::span(buffer).first(bytes)) {
    if (byte == '\n') {
      take_log_line(std::exchange(error_line_, {}));
    } else if (error_line_.size() < kLongestLogLineBytes) {
      error_line_ += byte;
    }
  }
}

void Ffmpeg::take_log_line(std::string line) {
  // It begins with the input's name, or with the address of one of ffmpeg's parts.
  if (const std::string name = given_name(input_) + ": "; line.starts_with(name))
    line.erase(0, name.size());
  if (const size_t end = line.find("] "); line.starts_with('[') && end != line.npos) {
    line.erase(0, end + 2);
  }
  const auto says = [text = lowered(line)](const char* words) {
    return text.find(words) != text.npos;
  };
  if (says("does not contain any stream")) fault_ = Fault::no_video;
  if (says("certificate") && is_url(input_.url)) fault_ = Fault::certificate;
  if (says("option 'fps_mode'")) fault_ = Fault::old_ffmpeg;
  if (is_url(input_.url)) line = hide_secrets(line, input_.url);
  if (line.empty() || line == last_error_) return;
  last_error_ = line;
  if (flowing_) note("ffmpeg: " + line);
}

std::string Ffmpeg::failure_reason() const {
  if (WIFSIGNALED(exit_status_)) {
    return fmt::format("ffmpeg was ended by signal {}", WTERMSIG(exit_status_));
  }
  if (!flowing_) {
    if (fault_ == Fault::old_ffmpeg) return "this ffmpeg is too old; install 5.1 or later";
    if (fault_ == Fault::certificate) {
      return "its certificate is not trusted for that host; give the certificate with --ca-file, "
             "or pass --insecure";
    }
    if (fault_ == Fault::no_video) return "ffmpeg found no video in it";
    if (input_.url == "pipe:0" && input_.start.ends_with("ftyp")) {
      return "an MP4 or MOV whose index is at its end cannot be read from a pipe; give the file's "
             "name, or write it with ffmpeg's -movflags +faststart";
    }
  }
  // An error about some frame long ago would explain nothing.
  if (!last_error_.empty() && (failed() || !flowing_)) return "ffmpeg says: " + last_error_;
  if (failed()) return fmt::format("ffmpeg ended with status {}", WEXITSTATUS(exit_status_));
  return flowing_ ? "the stream ended" : "it holds no frames";
}

}  // namespace thimble::host::cli
