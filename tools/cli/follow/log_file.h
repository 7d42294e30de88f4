#pragma once

#include <optional>
#include <string>

#include "tools/cli/follow/byte_source.h"
#include "tools/host/files/descriptor.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {

// A growing file, followed by its name through rotation and truncation.
//
// Each read takes the bytes before its place again. If they have changed, the file was truncated,
// however far it has grown since. The same bytes pick out its copy among the rotated files.
class LogFile final : public ByteSource {
 public:
  LogFile(std::string path, Descriptor file, bool once);

  Supply read(std::string_view& bytes) override;
  void wait() override;
  uint64_t unread_bytes() const override;
  std::optional<FileMark> mark(size_t bytes_back) const override;
  std::string resume(const FileMark& mark) override;
  std::string skip_to_end() override;

 private:
  Supply after_truncation();
  Supply at_end_of_file();
  void note_compressed_after(int64_t modified_nanoseconds) const;
  Descriptor open_live();
  void find_successor();
  Descriptor open_next_rotated() const;
  Descriptor find_holder(const FileMark& mark) const;
  bool holds(const Descriptor& file, const FileMark& mark) const;
  void move_to(Descriptor file, uint64_t offset);
  std::string read_at(const Descriptor& file, uint64_t offset, size_t bytes) const;
  std::string read_before(const Descriptor& file, uint64_t offset) const;

  std::string path_;
  bool once_;
  Descriptor file_;  // The one at the path, or one that was rotated out.
  bool is_copy_ = false;
  struct stat status_ {};
  uint64_t offset_ = 0;
  std::string window_;  // The latest read, with the bytes before it. It ends at the offset.
  Descriptor next_;     // To be read from its start, once new_file has been reported.
  bool noted_refusal_ = false;
  bool lost_place_ = false;
  Descriptor successor_;  // Held from when it is seen, since it may be rotated out in turn.
  Stopwatch since_succeeded_;
};

}  // namespace thimble::host::cli
