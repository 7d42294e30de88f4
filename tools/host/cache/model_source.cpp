#include "tools/host/cache/model_source.h"

#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <mutex>

#include "format/header.h"
#include "tools/host/cache/entry.h"
#include "tools/host/cache/hub_name.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"

namespace thimble::host {

namespace fs = std::filesystem;

namespace {

std::mutex sources_mutex;
std::map<std::string, std::string> sources_by_path;

std::string remember_source(const std::string& name, std::string path) {
  if (path.empty()) fail("the converter made no model of {}", name);
  const std::scoped_lock lock(sources_mutex);
  sources_by_path[path] = name;
  return path;
}

bool needs_conversion(const std::string& name) {
  std::error_code absent;
  if (is_hub_name(name) || fs::is_directory(name, absent)) return true;
  std::array<char, 4> magic{};
  if (fs::is_regular_file(name, absent)) std::ifstream(name).read(magic.data(), magic.size());
  return std::string_view(magic.data(), magic.size()) == "GGUF";
}

std::string convert_source(const char* job, const std::string& name, ResolveOptions options) {
  options.converter =
      with_error_context(name + " must be converted", [&] { return find_converter(options); });
  return run_converter_job(job, {name}, options);
}

// The weights are a hole in a file that lies in memory, so they take no room anywhere.
Descriptor make_outline_file(const std::string& head) {
  ModelHeader header;
  head.copy(reinterpret_cast<char*>(&header), sizeof header);
  Descriptor file(memfd_create("outline", MFD_CLOEXEC));
  if (!file || write_all(file.get(), head) != 0 ||
      ftruncate(file.get(), static_cast<off_t>(head.size() + header.weight_bytes)) != 0)
    throw system_failure("write", "the model's outline", errno);
  return file;
}

}  // namespace

std::string resolve_model(const std::string& name, const ResolveOptions& options) {
  if (!needs_conversion(name)) return name;
  const std::string cached = CacheEntry::of_source(name).current_model();
  return remember_source(name, cached.empty() ? convert_source(kCacheJob, name, options) : cached);
}

std::string update_model(const std::string& name, const ResolveOptions& options) {
  return remember_source(name, convert_source(kUpdateJob, name, options));
}

PlannedModel resolve_for_plan(const std::string& name, const ResolveOptions& options) {
  if (!is_hub_name(name) || !CacheEntry::of_source(name).current_model().empty())
    return {resolve_model(name, options)};
  Descriptor outline = make_outline_file(convert_source(kOutlineJob, name, options));
  std::string path = remember_source(name, fmt::format("/proc/self/fd/{}", outline.get()));
  return {std::move(path), true, std::move(outline)};
}

std::optional<std::string> source_of(const std::string& path) {
  const std::scoped_lock lock(sources_mutex);
  const auto found = sources_by_path.find(path);
  return found == sources_by_path.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace thimble::host
