#include "tools/cli/follow/rotation.h"

#include <algorithm>
#include <string>
#include <tuple>

namespace thimble::host::cli {
namespace {

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

std::string without_digits(const std::filesystem::path& path) {
  std::string name = path.filename();
  std::erase_if(name, is_digit);
  return name;
}

bool is_numbered_copy(const std::filesystem::path& path, const std::filesystem::path& log) {
  const std::string name = path.filename();
  const std::string start = log.filename();
  return name.starts_with(start) && is_digit(name.back()) &&
         name.find_first_not_of("0123456789.-_", start.size()) == name.npos;
}

// Files' times are coarse. Of two with the same, the one with the higher number is the older.
bool is_older(const RotatedFile& one, const RotatedFile& other) {
  const auto number = [](const RotatedFile& file) {
    return std::tuple<size_t, const std::string&>(file.path.native().size(), file.path.native());
  };
  if (one.modified_nanoseconds == other.modified_nanoseconds) return number(one) > number(other);
  return one.modified_nanoseconds < other.modified_nanoseconds;
}

}  // namespace

bool RotatedFile::is_compressed() const {
  const std::string ending = path.extension();
  return ending == ".gz" || ending == ".xz" || ending == ".zst" || ending == ".bz2";
}

std::vector<RotatedFile> list_rotated_files(const std::filesystem::path& log) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(log, error), error);
  const std::string stem = target.stem();
  std::vector<RotatedFile> files;
  for (fs::directory_iterator entry(target.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat found {};
    // Beside worker1.log, worker10.log is another log.
    const std::string name = path.filename();
    if (path != target && name.starts_with(stem) && !is_digit(name[stem.size()]) &&
        lstat(path.c_str(), &found) == 0 && S_ISREG(found.st_mode))
      files.push_back({path, found.st_ino, modified_nanoseconds(found)});
  }
  std::ranges::sort(files, is_older);
  return files;
}

std::optional<std::filesystem::path> find_next_rotated(const std::filesystem::path& log,
                                                       uint64_t inode,
                                                       int64_t modified_nanoseconds) {
  std::vector<RotatedFile> files = list_rotated_files(log);
  std::erase_if(files, [](const RotatedFile& file) { return file.is_compressed(); });
  const auto own = std::ranges::find(files, inode, &RotatedFile::inode);
  const bool listed = own != files.end();
  const auto next =
      std::find_if(listed ? own + 1 : files.begin(), files.end(), [&](const auto& one) {
        return listed ? without_digits(one.path) == without_digits(own->path)
                      : is_numbered_copy(one.path, log) &&
                            one.modified_nanoseconds > modified_nanoseconds;
      });
  return next != files.end() ? std::optional(next->path) : std::nullopt;
}

}  // namespace thimble::host::cli
