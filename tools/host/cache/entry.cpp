#include "tools/host/cache/entry.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "format/checksum.h"
#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/folders.h"
#include "tools/host/files/output_file.h"
#include "tools/host/values.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

constexpr const char* kRecordFile = "record";
constexpr size_t kHashDigits = 16;

bool is_hash(std::string_view text) {
  return text.size() == kHashDigits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool is_model_name(const fs::path& file) {
  return file.extension() == ".thm" && is_hash(file.stem().native());
}

}  // namespace

uint64_t stamp_of(std::span<const fs::path> inputs) {
  std::string facts;
  for (const fs::path& file : checkpoint_files(inputs)) {
    struct stat found {};
    stat(file.c_str(), &found);
    facts += fmt::format("{} {} {} {}.{} {}.{}\n", file.native(), found.st_ino, found.st_size,
                         found.st_mtim.tv_sec, found.st_mtim.tv_nsec, found.st_ctim.tv_sec,
                         found.st_ctim.tv_nsec);
  }
  return checksum(facts.data(), facts.size());
}

std::string canonical_source(const std::string& typed) {
  if (is_hub_name(typed)) return HubName(typed).text();
  const fs::path path = fs::absolute(typed);
  // A link to a file keeps its name, which names the model and leads to its other parts.
  if (fs::is_regular_file(path)) return fs::canonical(path.parent_path()) / path.filename();
  const fs::path folder = fs::weakly_canonical(path);
  return folder.has_filename() ? folder : folder.parent_path();
}

CacheEntry CacheEntry::of_source(const std::string& typed) {
  const std::string source = canonical_source(typed);
  // Only for whoever looks at the folder.
  constexpr size_t kMostNameBytes = 64;
  std::string name = fs::path(source).filename().string().substr(0, kMostNameBytes);
  if (!is_plain_name(name)) name = "model";
  return CacheEntry(conversions_root() /
                    fmt::format("{}-{:016x}", name, checksum(source.data(), source.size())));
}

std::vector<CacheEntry> CacheEntry::all() {
  std::vector<CacheEntry> entries;
  for (const fs::path& folder : list_folder(conversions_root())) {
    const std::string name = folder.filename();
    if (is_hash(name.substr(name.rfind('-') + 1)) && fs::is_directory(fs::symlink_status(folder)))
      entries.emplace_back(folder);
  }
  return entries;
}

fs::path CacheEntry::model_path(uint64_t identity) const {
  return folder_ / fmt::format("{:016x}.thm", identity);
}

std::vector<fs::path> CacheEntry::models() const {
  std::vector<fs::path> files = list_folder(folder_);
  std::erase_if(files, [](const fs::path& file) { return !is_model_name(file); });
  return files;
}

// It is not JSON, since a path need not be UTF-8.
std::optional<CacheRecord> CacheEntry::record() const {
  std::ifstream file(folder_ / kRecordFile);
  CacheRecord record;
  if (!(file >> std::quoted(record.source) >> record.identity >> record.file_bytes >>
        record.stamp >> record.digest))
    return std::nullopt;
  for (fs::path input; file >> input;) record.inputs.push_back(input);
  return record;
}

void CacheEntry::write(const CacheRecord& record) const {
  std::ostringstream text;
  text << std::quoted(record.source) << '\n';
  for (const uint64_t number : {record.identity, record.file_bytes, record.stamp, record.digest})
    text << number << '\n';
  for (const fs::path& input : record.inputs) text << input << '\n';
  write_file_durably(folder_ / kRecordFile, text.str());
}

bool CacheEntry::has_model(const CacheRecord& record) const {
  std::error_code absent;
  return fs::file_size(model_path(record.identity), absent) == record.file_bytes;
}

fs::path CacheEntry::current_model() const {
  const std::optional<CacheRecord> found = record();
  const bool current = found && has_model(*found) && stamp_of(found->inputs) == found->stamp;
  return current ? model_path(found->identity) : fs::path();
}

void CacheEntry::tidy() const {
  std::error_code stays;
  for (const fs::path& file : list_folder(folder_)) {
    const fs::path name = file.stem();
    if (file.extension() == kTemporarySuffix && (is_model_name(name) || name == kRecordFile))
      fs::remove(file, stays);
  }
  if (!models().empty()) return;
  fs::remove(folder_ / kRecordFile, stays);
  fs::remove(folder_, stays);
}

}  // namespace thimble::host
