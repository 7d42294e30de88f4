#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/cli/watch/sources/source.h"
#include "tools/host/files/subprocess.h"

namespace thimble::host::cli {

struct FfmpegInput {
  using Options = std::vector<std::pair<std::string, std::string>>;  // Names and values.

  std::vector<std::string> flags;
  Options demuxer_options;
  Options url_options;  // For its protocol.
  std::string url;
  std::string shown_name;  // It holds no secret.
  Descriptor file;         // If any, it is ffmpeg's standard input.
  std::string start;       // Of that file, once peek() has seen it.

  // Looks at the file's first bytes, and leaves them there. False if none came in kPollInterval.
  bool peek();
};

// One that cannot, such as 5.1, takes the options for it all the same.
bool ffmpeg_checks_rtsp_certificates();

// Sets the picture's size from the three lines that ffmpeg puts before it, or throws.
void parse_ppm_header(const std::string& header, pictures::Picture& picture);

// One run of the ffmpeg program, which sends us PPM pictures through a pipe. Once it has sent one,
// its errors go to standard error.
class Ffmpeg {
 public:
  // The input is borrowed. The filter chooses the frames.
  Ffmpeg(const FfmpegInput& input, const std::string& filter);

  // Swaps a whole frame into the picture, if one comes within kPollInterval.
  Arrival read(pictures::Picture& picture);

  // After the end.
  bool failed() const { return exit_status_ != 0; }
  std::string failure_reason() const;  // With the remedy, if there is a usual one.
  bool found_no_video() const { return fault_ == Fault::no_video; }

 private:
  // What its log says of a run that gave no frame. The last line seldom names the cause.
  enum class Fault : uint8_t { unknown, no_video, certificate, old_ffmpeg };

  bool read_output();  // True once a frame is whole.
  void read_errors();
  void take_log_line(std::string line);

  const FfmpegInput& input_;
  Subprocess child_;
  int exit_status_ = 0;

  std::string header_;
  pictures::Picture partial_;
  size_t missing_bytes_ = 0;  // Of partial_. Zero while the header is read.
  bool flowing_ = false;

  std::string error_line_;
  std::string last_error_;  // The latest.
  Fault fault_ = Fault::unknown;
};

// A source that does not wait for us: a thread reads it, and keeps only the newest frame. Unless it
// is a pipe, it is opened again whenever it is lost, provided that it once gave a frame.
std::unique_ptr<Source> open_live_source(const SourceOptions& options, FfmpegInput input);

}  // namespace thimble::host::cli
