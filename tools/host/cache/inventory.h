// What the user's cache holds. Only files that the converter writes count: never another file in
// its folders, nor what a link leads to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace thimble::host {

struct CachedItem {
  enum class Kind {
    model,
    stale,    // A model whose local source has changed or gone.
    earlier,  // A model that a later conversion has succeeded.
    download,
    partial,  // A download that is not whole.
  };

  std::string source;  // As canonical_source() has it. Empty if its record is lost.
  Kind kind;
  std::filesystem::path path;  // A model's file, or the folder that a download is in.
  std::vector<std::filesystem::path> files;
  uint64_t bytes = 0;

  bool is_download() const { return kind == Kind::download || kind == Kind::partial; }
};

// In order of source.
std::vector<CachedItem> list_cache();

// Throws a Failure if another process is downloading or converting it.
void remove_cached(const CachedItem& item);

// Removes what killed conversions have left.
void remove_abandoned();

}  // namespace thimble::host
