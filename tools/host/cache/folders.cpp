#include "tools/host/cache/folders.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "tools/host/failure.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

fs::path cache_root() {
  if (cache_home().empty()) fail("there is nowhere to keep models; set XDG_CACHE_HOME or HOME");
  return fs::absolute(cache_home()) / "thimble";
}

}  // namespace

std::string read_environment(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

fs::path cache_home() {
  const fs::path home = read_environment("HOME");
  return read_environment("XDG_CACHE_HOME", home.empty() ? home : home / ".cache");
}

fs::path conversions_root() { return cache_root() / "models"; }
fs::path downloads_root() { return cache_root() / "hub"; }

fs::path downloads_of(const HubName& model) {
  return downloads_root() / model.owner / model.name / model.escaped_revision();
}

bool is_in_conversions(const fs::path& file) {
  std::error_code absent;
  return !cache_home().empty() &&
         fs::equivalent(file.parent_path().parent_path(), conversions_root(), absent);
}

// It locks the folder above the revisions, so that a download need not wait for a conversion.
void keep_downloads(const HubName& model) {
  static std::vector<Descriptor> locks;
  const fs::path folder = downloads_of(model).parent_path();
  flock(locks.emplace_back(open(folder.c_str(), O_RDONLY | O_CLOEXEC)).get(), LOCK_SH);
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::error_code unreadable;
  std::vector<fs::path> paths;
  for (const fs::path& path : fs::directory_iterator(folder, unreadable)) paths.push_back(path);
  std::ranges::sort(paths);
  return paths;
}

Descriptor lock_folder(const fs::path& folder, const std::function<void()>& on_busy) {
  // The holder before us may remove the folder, and then we start again.
  for (bool waited = false;;) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) fail("cannot create {}: {}; set XDG_CACHE_HOME", folder.string(), error.message());
    Descriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (!lock && errno != ENOENT) throw system_failure("read", folder.native(), errno);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      if (!std::exchange(waited, true)) on_busy();
      flock(lock.get(), LOCK_EX);
    }
    if (lock.is_at(folder / ".")) return lock;
  }
}

}  // namespace thimble::host
