// The conversions of one source, in a folder of the user's cache.
//
// A model's file is named by its identity, and appears only once it is whole. So a new conversion
// never replaces one that differs from it, whose saved sessions would no longer open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace thimble::host {

// Says which of the folder's models is the current one, and what it was made from.
struct CacheRecord {
  std::string source;
  uint64_t identity = 0;
  uint64_t file_bytes = 0;
  std::vector<std::filesystem::path> inputs;  // The user's own folders and files among its sources.
  uint64_t stamp = 0;                         // Their stamp_of().
  uint64_t digest = 0;                        // Of their contents.
};

// Changes whenever one of their files is written, replaced, added or removed. It reads none.
uint64_t stamp_of(std::span<const std::filesystem::path> inputs);

// One spelling for all the ways to type a source, which need not exist. Throws a Failure.
std::string canonical_source(const std::string& typed);

class CacheEntry {
 public:
  explicit CacheEntry(std::filesystem::path folder) : folder_(std::move(folder)) {}
  static CacheEntry of_source(const std::string& typed);
  static std::vector<CacheEntry> all();

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path model_path(uint64_t identity) const;
  std::vector<std::filesystem::path> models() const;

  std::optional<CacheRecord> record() const;  // Nothing if it is missing or damaged.
  bool has_model(const CacheRecord& record) const;
  // The model to run. Empty if there is none, or if its inputs may have changed.
  std::filesystem::path current_model() const;

  // These need the folder's lock.
  void write(const CacheRecord& record) const;
  // Removes what a killed process was writing, and then the folder if it has no model and no file
  // that is not ours.
  void tidy() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace thimble::host
