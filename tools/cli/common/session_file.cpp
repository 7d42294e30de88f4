#include "tools/cli/common/session_file.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "tools/host/cache/entry.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/host/files/output_file.h"
#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

namespace fs = std::filesystem;

// A source that has been converted again keeps its earlier models in the cache.
std::string suggest_earlier_model(const ModelOptions& options, const std::string& path) {
  if (!source_of(options.path) || describe_session(options, path)) return "";
  for (const fs::path& earlier : CacheEntry(fs::path(options.path).parent_path()).models()) {
    api::File file;
    thimble_snapshot_info saved;
    if (api::ok(file.open(earlier.c_str())) &&
        api::ok(file.describe_snapshot(options.config(), path.c_str(), saved)))
      return "; give its earlier conversion, " + earlier.native();
  }
  return "";
}

void finish_load(Model& model, const thimble_status& status, const std::string& path) {
  const std::string subject = "cannot load " + path;
  if (status.code == THIMBLE_ERROR_BUDGET) model.check_pinned(status, subject);
  if (!api::ok(status))
    fail("{}: {}{}", subject, status.reason, suggest_earlier_model(model.options(), path));
  if (const uint64_t evicted = model.session_stats().load_evicted_slots) {
    note("{} was saved with a larger cache, so loading it evicted {} slots.", path, evicted);
  }
  // A load clears the label, but the pins and the tools stay.
  label_as_conversation(model, read_label(path).value_or(0));
}

fs::path writable_path(const std::string& name) {
  fs::path path = replaceable_path(name, "save");
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw system_failure("save", name, errno);
  return path;
}

}  // namespace

std::optional<thimble_snapshot_info> describe_session(const ModelOptions& options,
                                                      const std::string& path) {
  const ModelFile model(options.path);
  thimble_snapshot_info saved;
  if (!api::ok(model.file.describe_snapshot(options.config(), path.c_str(), saved)))
    return std::nullopt;
  return saved;
}

ModelOptions sized_for_session(const ModelOptions& options, const std::string& path) {
  if (options.has_size() || path.empty()) return options;
  const std::optional<thimble_snapshot_info> saved = describe_session(options, path);
  if (!saved) return options;
  const ModelFile model(options.path);
  const std::optional<thimble_plan> usual = model.try_plan(options);
  if (!usual) return options;  // The model will say why.

  ModelOptions sized = options;
  sized.settings.cache_bytes = saved->cache_bytes;
  // Patches buy only speed, so they are the first to go.
  sized.settings.remember_patches = usual->remembers_patches && model.fits_machine(sized);
  const thimble_plan wanted = model.plan(sized);
  if (wanted.arena_bytes <= unclaimed_bytes()) return sized;

  if (wanted.minimum_bytes > unclaimed_bytes()) return options;  // The model will say so.
  sized.settings.cache_bytes = 0;
  sized.settings.budget_bytes = unclaimed_bytes();
  const thimble_plan held = model.plan(sized);
  note(
      "This machine is too short of memory for the {} of cache that saved {}, so the cache holds "
      "{} tokens, as with --cache {}.",
      format_size(wanted.cache_bytes), path, held.cache_tokens, held.cache_bytes);
  return sized;
}

ModelOptions sized_for_fresh_start(const ModelOptions& options, const std::string& path) {
  const std::optional<thimble_plan> usual = ModelFile(options.path).try_plan(options);
  const bool cut = usual && usual->cut_to_fit_machine_bytes > 0;
  return cut ? sized_for_session(options, path) : options;
}

void load_session(Model& model, const std::string& path) {
  if (is_log(read_label(path).value_or(0))) throw wrong_stream(path, Stream::lines);
  finish_load(model, model.session().load(path.c_str()), path);
}

Failure wrong_stream(const std::string& path, Stream held) {
  const char* words = held == Stream::frames  ? " holds frames; give it to `thimble watch`"
                      : held == Stream::lines ? " holds a log; give it to `thimble follow`"
                                              : " holds a conversation; name another file";
  return {Exit::bad_input, path + words};
}

void resume_session(Model& model, const std::string& path, Stream stream) {
  const api::Status status = model.session().load(path.c_str());
  if (status.code != THIMBLE_ERROR_NOT_FOUND) finish_load(model, status, path);
  const Stream held = model.frame_stats().frames > 0         ? Stream::frames
                      : is_log(read_label(path).value_or(0)) ? Stream::lines
                                                             : Stream::text;
  if (model.position() > 0 && held != stream) throw wrong_stream(path, held);
}

std::string file_version(const fs::path& path) {
  struct stat found {};
  if (stat(path.c_str(), &found) != 0 || found.st_size == 0) return {};
  return fmt::format("{} {} {} {}.{}", found.st_dev, found.st_ino, found.st_size,
                     found.st_mtim.tv_sec, found.st_mtim.tv_nsec);
}

SessionFile::SessionFile(const std::string& name, LockMode mode)
    : name_(name),
      path_(writable_path(name)),
      lock_(path_, name, mode),
      version_(file_version(path_)) {}

void SessionFile::save(Model& model) {
  const std::string found = file_version(path_);
  const api::Status status =
      found.empty() || found == version_
          ? model.session().save(path_.c_str())
          : thimble_status{THIMBLE_ERROR_IO, "another program has changed it"};
  if (!api::ok(status)) fail("cannot save {}: {}", name_, status.reason);
  accept_changes();
}

bool SessionFile::is(const std::string& name) const {
  std::error_code ignored;
  return follow_links(name, ignored) == path_;
}

}  // namespace thimble::host::cli
