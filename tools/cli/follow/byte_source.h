// Where the bytes of `thimble follow` come from.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace thimble::host::cli {

// The longest that anything here waits, so that questions and signals are seen promptly.
inline constexpr std::chrono::milliseconds kLogPollInterval{100};
inline constexpr size_t kLogReadBytes = 4096;

// Where a line could end. In UTF-16 and UTF-32 that may be at a zero.
inline constexpr std::string_view kLineEndBytes("\n\r\0", 3);

// A place in a file, by which the file is known again under any name.
struct FileMark {
  uint64_t offset = 0;
  uint32_t checksum = 0;  // Of the bytes just before it.
  uint64_t inode = 0;
  int64_t modified_nanoseconds = 0;  // At offset zero, when the mark was made.
};

class ByteSource {
 public:
  enum class Supply : uint8_t {
    bytes,  // There may be none, if it is worth asking again at once.
    not_yet,
    new_file,        // What comes next is the start of another text.
    truncated_file,  // The same, but its writer has not started anew.
    end,
  };

  virtual ~ByteSource() = default;

  // It never waits. The bytes last until the next call. A source that fails is a Failure.
  virtual Supply read(std::string_view& bytes) = 0;
  virtual void wait() = 0;
  virtual uint64_t unread_bytes() const = 0;  // As far as it can see.

  // The place so many bytes before the end of the latest read. A pipe has none.
  virtual std::optional<FileMark> mark(size_t /*bytes_back*/) const { return std::nullopt; }

  // Either may come before the first read. If it has moved into the middle of a text, it returns
  // that text's first bytes, which may name its encoding.
  virtual std::string resume(const FileMark& /*mark*/) { return {}; }
  virtual std::string skip_to_end() { return {}; }
};

// "-" is standard input. A regular file that is named has no end, unless it is read `once`.
std::unique_ptr<ByteSource> open_byte_source(const std::string& name, bool once);

}  // namespace thimble::host::cli
