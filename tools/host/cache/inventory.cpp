#include "tools/host/cache/inventory.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/entry.h"
#include "tools/host/cache/folders.h"
#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

using ItemKind = CachedItem::Kind;

void add_file(const fs::path& file, CachedItem& item) {
  item.files.push_back(file);
  std::error_code error;
  const uint64_t bytes = fs::is_symlink(file, error) ? 0 : fs::file_size(file, error);
  if (!error) item.bytes += bytes;
}

void list_conversions(const CacheEntry& entry, std::vector<CachedItem>& items) {
  const std::optional<CacheRecord> record = entry.record();
  for (const fs::path& model : entry.models()) {
    const ItemKind kind = !record || model != entry.model_path(record->identity) ? ItemKind::earlier
                          : entry.current_model().empty()                        ? ItemKind::stale
                                                                                 : ItemKind::model;
    add_file(model, items.emplace_back(CachedItem{record ? record->source : "", kind, model}));
  }
}

std::vector<fs::path> real_subfolders(const fs::path& folder) {
  std::vector<fs::path> paths = list_folder(folder);
  std::erase_if(paths,
                [](const fs::path& path) { return !fs::is_directory(fs::symlink_status(path)); });
  return paths;
}

// What a file in a repository's folder is a download of: a GGUF file, by the name of its first
// part; the checkpoint, by an empty name; or nothing.
std::optional<std::string> download_name(fs::path file) {
  if (file == kCompleteSuffix) return "";
  if (file.extension() == kPartialSuffix) file.replace_extension().replace_extension();
  if (file.extension() == kCompleteSuffix) file.replace_extension();
  if (file.extension() != ".gguf") {
    const bool in_place = !file.has_parent_path() || file.parent_path() == kTemplateFolder;
    return in_place && is_checkpoint_file(file) ? std::optional("") : std::nullopt;
  }
  constexpr std::string_view kFirst = "00001";
  std::string name = file;
  const size_t mark = name.rfind("-of-");
  if (mark == name.npos || mark < kFirst.size()) return name;
  const size_t number = mark - kFirst.size();
  if (number_from<uint16_t>(name.substr(number, kFirst.size())))
    name.replace(number, kFirst.size(), kFirst);
  return name;
}

bool is_well_formed(const std::string& source) {
  try {
    return HubName(source).text() == source;
  } catch (const Failure&) {
    return false;
  }
}

void list_downloads(const std::string& repository, const fs::path& folder,
                    std::vector<CachedItem>& items) {
  const std::string revision = replace_all(folder.filename(), "%2F", "/");
  std::map<std::string, CachedItem> found;
  std::error_code unreadable;
  for (const fs::path& file : fs::recursive_directory_iterator(folder, unreadable)) {
    const std::optional<std::string> name = download_name(file.lexically_relative(folder));
    if (!name || fs::is_directory(fs::symlink_status(file))) continue;
    const std::string source =
        fmt::format("{}{}{}{}", kHubPrefix, repository, name->empty() ? "" : "/" + *name,
                    revision == kMainRevision ? "" : "@" + revision);
    if (!is_well_formed(source)) continue;
    const bool whole = fs::exists(folder / (*name + kCompleteSuffix));
    const CachedItem empty = {source, whole ? ItemKind::download : ItemKind::partial, folder};
    add_file(file, found.try_emplace(source, empty).first->second);
  }
  for (auto& [source, item] : found) items.push_back(std::move(item));
}

Descriptor lock_unless_busy(const fs::path& folder, const std::string& source) {
  return lock_folder(folder, [&] {
    fail("another process is downloading or converting {}; remove it once that has ended", source);
  });
}

void remove_file(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  if (error) throw system_failure("remove", path.native(), error.value());
}

void remove_download(const CachedItem& item) {
  const Descriptor unread = lock_unless_busy(item.path.parent_path(), item.source);
  const Descriptor unwritten = lock_unless_busy(item.path, item.source);
  // First, so that what a killed process leaves is not taken for the whole.
  for (const fs::path& file : item.files) {
    if (file.native().ends_with(kCompleteSuffix)) remove_file(file);
  }
  const fs::path root = downloads_root();
  for (const fs::path& file : item.files) {
    remove_file(file);
    for (fs::path folder = file.parent_path(); folder != root && rmdir(folder.c_str()) == 0;)
      folder = folder.parent_path();
  }
}

}  // namespace

std::vector<CachedItem> list_cache() {
  std::vector<CachedItem> items;
  for (const CacheEntry& entry : CacheEntry::all()) list_conversions(entry, items);
  for (const fs::path& owner : real_subfolders(downloads_root())) {
    for (const fs::path& name : real_subfolders(owner)) {
      for (const fs::path& revision : real_subfolders(name))
        list_downloads(owner.filename() / name.filename(), revision, items);
    }
  }
  std::ranges::sort(items, {}, [](const CachedItem& item) {
    return std::tie(item.source, item.kind, item.path);
  });
  return items;
}

void remove_cached(const CachedItem& item) {
  if (item.is_download()) return remove_download(item);
  const CacheEntry entry(item.path.parent_path());
  const Descriptor lock = lock_unless_busy(entry.folder(), item.source);
  remove_file(item.path);
  entry.tidy();
}

void remove_abandoned() {
  struct Busy : std::exception {};
  for (const CacheEntry& entry : CacheEntry::all()) {
    try {
      const Descriptor lock = lock_folder(entry.folder(), [] { throw Busy(); });
      entry.tidy();
    } catch (const Busy&) {
      continue;  // Its drafts are alive.
    }
  }
}

}  // namespace thimble::host
