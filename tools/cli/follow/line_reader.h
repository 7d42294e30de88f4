#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tools/cli/follow/byte_source.h"
#include "tools/host/files/text_decoder.h"

namespace thimble::host::cli {

// Where the reader is, after a line or a part of one.
struct LinePlace {
  uint64_t lines = 0;         // Whole ones.
  bool in_line = false;       // A part of the next has been given.
  bool after_return = false;  // A newline that comes next belongs to the last line.
  std::optional<FileMark> mark;
};

// Cuts a source into lines of UTF-8, in bounded memory and wherever its reads happen to end.
class LineReader {
 public:
  enum class Arrival : uint8_t { line, not_yet, end };

  // With `holds_last_half`, a line that has no end when the source does is left for a later run.
  LineReader(ByteSource& source, std::string name, bool holds_last_half);

  // Before the first line. A place with no mark goes on from the source's start, or from its end.
  void start(const LinePlace& place, bool from_end);

  // It never waits. The text has no newline, zero bytes or colour codes. A long line comes in
  // parts, and place() tells when it is whole.
  Arrival next(std::string& text);
  const LinePlace& place() const { return place_; }

  // When no more is wanted: what has come of a line with no end, unless that is held.
  bool take_last_half(std::string& text);
  bool has_half_line() const { return !line_.empty(); }
  uint64_t unread_bytes() const { return unread_.size() + source_.unread_bytes(); }

 private:
  size_t piece_bytes() const;
  void give(std::string& text, bool ends);
  void start_text(const std::string& encoding);

  ByteSource& source_;
  std::string name_;
  bool holds_last_half_;
  TextDecoder decoder_;
  std::string_view unread_;  // Of the source's latest read.
  std::string line_;
  size_t line_bytes_ = 0;  // As they were in the source.
  LinePlace place_;
  bool noted_stray_bytes_ = false;
};

}  // namespace thimble::host::cli
