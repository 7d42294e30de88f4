#include "tools/convert/into_cache.h"

#include <cstring>
#include <fstream>
#include <vector>

#include "arena/checked.h"
#include "format/checksum.h"
#include "format/header.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/source.h"
#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/entry.h"
#include "tools/host/cache/folders.h"
#include "tools/host/files/output_file.h"
#include "tools/host/size.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

uint64_t digest_of(std::span<const fs::path> inputs) {
  uint64_t digest = 0;
  std::vector<char> buffer(kMiB);
  for (const fs::path& path : host::checkpoint_files(inputs)) {
    digest = hash_more(digest, checksum(path.c_str(), path.native().size()));
    if (!fs::is_regular_file(path)) continue;
    std::ifstream file(path, std::ios::binary);
    while (const std::streamsize bytes = file.read(buffer.data(), std::ssize(buffer)).gcount())
      digest = hash_more(digest, checksum(buffer.data(), static_cast<size_t>(bytes)));
  }
  return digest;
}

// Files that were only touched, or copied back, need no conversion. Empty if they have changed.
fs::path renew_record(const host::CacheEntry& entry) {
  std::optional<host::CacheRecord> record = entry.record();
  if (!record || !entry.has_model(*record)) return {};
  if (const uint64_t stamp = host::stamp_of(record->inputs); stamp != record->stamp) {
    if (digest_of(record->inputs) != record->digest) return {};
    record->stamp = stamp;
    if (access(entry.folder().c_str(), W_OK) == 0) entry.write(*record);
  }
  return entry.model_path(record->identity);
}

fs::path convert_afresh(const std::string& typed, const host::CacheEntry& entry, Options options,
                        bool update, Progress& progress) {
  if (access(entry.folder().c_str(), W_OK) != 0)
    fail("cannot write {}; set XDG_CACHE_HOME to a folder of yours", entry.folder().string());
  const Source source = find_source(typed, "", progress, {.must_ask = update});
  // Before they are read, so that a change meanwhile shows next time.
  host::CacheRecord record = {.source = host::canonical_source(typed),
                              .inputs = source.local_inputs,
                              .stamp = host::stamp_of(source.local_inputs)};
  // What is no model gets only the line that says so.
  if (Progress silent; !is_geometry_checkpoint(source.path))
    const Checkpoint opened(source.path, silent,
                            {.adapters = source.adapters, .compares_head = false});
  record.digest = digest_of(record.inputs);

  const std::optional<host::CacheRecord> earlier = entry.record();
  const bool has_earlier = earlier && entry.has_model(*earlier);
  progress.note(has_earlier && !update
                    ? typed + " has changed, so it is converted again"
                    : fmt::format("converting {}; later commands will start at once", typed));
  options.name = source.name;
  options.adapters = source.adapters;
  options.spill_folder = entry.folder();
  Conversion conversion = convert_checkpoint(source.path, options, progress);
  const std::span<const uint8_t> file = conversion.builder.seal();
  if (host::stamp_of(record.inputs) != record.stamp && digest_of(record.inputs) != record.digest)
    fail("{} changed during its conversion; run the command again", typed);

  ModelHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  record.identity = header.header_checksum;
  record.file_bytes = file.size();
  fs::path path = entry.model_path(record.identity);
  host::write_file_durably(path, host::bytes_of(file.data(), file.size()));
  entry.write(record);
  progress.note(fmt::format("its {} are kept in the cache; see `thimble models`",
                            host::format_size(file.size())));
  if (has_earlier && earlier->identity != record.identity) {
    progress.note("sessions that were saved before need the earlier model, which stays as " +
                  entry.model_path(earlier->identity).string());
  }
  return path;
}

}  // namespace

fs::path convert_into_cache(const std::string& typed, Options options, bool update,
                            Progress& progress) {
  const auto entry = host::CacheEntry::of_source(typed);
  const host::Descriptor lock = host::lock_folder(entry.folder(), [&] {
    progress.note("waiting for another process that is converting " + typed);
  });
  try {
    fs::path model = update ? fs::path() : renew_record(entry);
    if (model.empty()) model = convert_afresh(typed, entry, std::move(options), update, progress);
    entry.tidy();
    return model;
  } catch (...) {
    entry.tidy();
    throw;
  }
}

}  // namespace thimble::convert
