#include "tools/cli/follow/rotation.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "tools/host/pictures/picture.h"

namespace thimble::host::cli {
namespace {

namespace fs = std::filesystem;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

std::string without_digits(const fs::path& path) {
  std::string name = path.filename();
  std::erase_if(name, is_digit);
  return name;
}

bool is_numbered_copy(const fs::path& path, const fs::path& log) {
  const std::string name = path.filename();
  const std::string start = log.filename();
  return name.starts_with(start) && is_digit(name.back()) &&
         name.find_first_not_of("0123456789.-_", start.size()) == name.npos;
}

std::optional<RotatedFile> describe_regular_file(const fs::path& path, bool is_own) {
  struct statx found {};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &found) !=
          0 ||
      !S_ISREG(found.stx_mode))
    return std::nullopt;
  const auto nanoseconds = [](statx_timestamp time) {
    return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
  };
  const bool has_birth = (found.stx_mask & STATX_BTIME) != 0;
  return RotatedFile{path, is_own, found.stx_ino, nanoseconds(found.stx_mtime),
                     nanoseconds(has_birth ? found.stx_btime : found.stx_mtime)};
}

bool is_dated(const fs::path& path, const fs::path& log) {
  constexpr ptrdiff_t kLeastDateDigits = 6;
  const auto digits = [](const fs::path& named) {
    return std::ranges::count_if(named.filename().native(), is_digit);
  };
  return digits(path) >= digits(log) + kLeastDateDigits;
}

// A date rises as files get newer, and a counter falls.
bool is_named_older(const fs::path& one, const fs::path& other, const fs::path& log) {
  const bool dated = is_dated(one, log);
  if (dated != is_dated(other, log)) return !dated;
  return dated ? pictures::natural_less(one.native(), other.native())
               : pictures::natural_less(other.native(), one.native());
}

// The log may be a link, which moves on to each day's file.
bool is_earlier_target(const fs::path& path, const fs::path& target, const fs::path& log) {
  return is_dated(target, log) && without_digits(path) == without_digits(target) &&
         is_named_older(path, target, log);
}

// No one clue is enough. Some loggers count the other way, a writer that never reopened its log
// modifies an old file, and a backup is born when it is restored. So each takes its median rank.
void sort_oldest_first(std::vector<RotatedFile>& files, const fs::path& log) {
  std::map<fs::path, std::vector<size_t>> ranks;
  const auto rank_by = [&](const auto& key) {
    std::ranges::sort(files, [&](const RotatedFile& one, const RotatedFile& other) {
      return key(one) != key(other) ? key(one) < key(other)
                                    : is_named_older(one.path, other.path, log);
    });
    for (size_t rank = 0; rank < files.size(); ++rank) ranks[files[rank].path].push_back(rank);
  };
  rank_by([](const RotatedFile& /*file*/) { return 0; });
  rank_by([](const RotatedFile& file) { return file.modified_nanoseconds; });
  rank_by([](const RotatedFile& file) { return file.born_nanoseconds; });
  for (auto& [path, own] : ranks) std::ranges::sort(own);
  rank_by([&](const RotatedFile& file) { return ranks[file.path][1]; });
}

}  // namespace

bool is_compressed(const fs::path& path) {
  const std::string ending = path.extension();
  return ending == ".gz" || ending == ".xz" || ending == ".zst" || ending == ".bz2";
}

std::vector<RotatedFile> list_rotated_files(const fs::path& log) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(log, error), error);
  const std::string stem = target.stem();
  std::vector<RotatedFile> files;
  for (fs::directory_iterator entry(target.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    const fs::path plain = is_compressed(path) ? fs::path(path).replace_extension() : path;
    const bool is_own = is_numbered_copy(plain, target) || is_earlier_target(plain, target, log);
    // Beside worker1.log, worker10.log is another log.
    if (path == target || !(is_own || (name.starts_with(stem) && !is_digit(name[stem.size()]))))
      continue;
    if (std::optional<RotatedFile> file = describe_regular_file(path, is_own))
      files.push_back(std::move(*file));
  }
  sort_oldest_first(files, log);
  return files;
}

std::optional<fs::path> find_next_rotated(const fs::path& log, uint64_t inode,
                                          int64_t modified_nanoseconds) {
  std::vector<RotatedFile> files = list_rotated_files(log);
  std::erase_if(files, [](const RotatedFile& file) { return is_compressed(file.path); });
  const auto own = std::ranges::find(files, inode, &RotatedFile::inode);
  const bool listed = own != files.end();
  const std::string pattern = listed ? without_digits(own->path) : "";
  std::erase_if(files, [&](const RotatedFile& file) {
    return listed ? without_digits(file.path) != pattern
                  : !file.is_own || file.modified_nanoseconds <= modified_nanoseconds;
  });
  sort_oldest_first(files, log);
  const auto next =
      listed ? std::ranges::find(files, inode, &RotatedFile::inode) + 1 : files.begin();
  return next != files.end() ? std::optional(next->path) : std::nullopt;
}

}  // namespace thimble::host::cli
