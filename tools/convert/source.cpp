#include "tools/convert/source.h"

#include <algorithm>
#include <vector>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/hub/hub_cache.h"
#include "tools/convert/sources/adapter_config.h"
#include "tools/convert/text/text_source.h"
#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/entry.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

bool has_safetensors(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::path& file) {
    return file.extension() == ".safetensors" && file.filename() != kAdapterWeightsFile;
  });
}

bool has_adapter(const fs::path& path) {
  return fs::is_directory(path) && fs::exists(path / kAdapterConfigFile);
}

// A folder with no other checkpoint stands for the one GGUF model in it.
fs::path only_gguf_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (host::is_gguf_model(file)) files.push_back(file);
  }
  if (files.size() > 1) fail("{} has several GGUF files; give the path of one", folder.string());
  return files.empty() ? folder : files.front();
}

// Finds the parts of a source, and remembers which of them are the user's own.
struct Locator {
  Source locate(const std::string& typed);
  fs::path locate_base(const fs::path& adapter);
  fs::path locate_adapter(const std::string& typed);

  Progress& progress;
  const Fetching& fetching;
  std::vector<fs::path> local_inputs;
};

Source Locator::locate(const std::string& typed) {
  if (host::is_hub_name(typed)) {
    const host::HubName model(typed);
    return {fetch_checkpoint(model, fetching, progress),
            model.file.empty() ? model.name : fs::path(model.file).stem().string()};
  }
  fs::path path = typed;
  if (fs::exists(path)) local_inputs.emplace_back(host::canonical_source(path));
  if (fs::is_directory(path / "snapshots")) {
    path = find_snapshot(path, "main");
    if (path.empty())
      fail("{} has no snapshot of main; give one of the folders in its snapshots", typed);
    local_inputs.emplace_back(host::canonical_source(path));
  }
  if (fs::is_directory(path) && !has_adapter(path) &&
      !(fs::exists(path / "config.json") && has_safetensors(path)))
    path = only_gguf_in(path);
  if (!fs::is_directory(path)) return {path, path.stem()};

  const fs::path folder = fs::canonical(path);
  const std::string repository = repository_of_snapshot(folder);
  if (repository.empty()) return {path, folder.filename()};
  if (const std::string missing = find_missing_part(folder, ""); !missing.empty()) {
    fail("{} is only a part of {}, with no {}; give hf:{} to download the rest", typed, repository,
         missing, repository);
  }
  return {path, fs::path(repository).filename()};
}

bool is_lone_adapter(const fs::path& path) {
  return has_adapter(path) && !(fs::exists(path / "config.json") && has_safetensors(path));
}

// The config names a folder on the machine that trained it, or a model on the hub.
fs::path Locator::locate_base(const fs::path& adapter) {
  const fs::path file = adapter / kAdapterConfigFile;
  const JsonConfig config(read_json(file), file.string());
  const std::string cure = fmt::format(
      "to merge the adapter, give its base as the source, with --adapter {}", adapter.string());
  const nlohmann::json& stated = config["base_model_name_or_path"];
  std::string base = stated.is_string() ? stated.get<std::string>() : "";
  if (base.empty()) config.refuse("base_model_name_or_path", cure);
  if (!fs::exists(fs::path(base) / "config.json") && fs::is_directory(adapter / base))
    base = adapter / base;
  if (!fs::is_directory(base)) {
    if (std::ranges::count(base, '/') != 1 || base.starts_with('/') || base.starts_with('.'))
      config.refuse("base_model_name_or_path", "there is no such folder; " + cure);
    const nlohmann::json& revision = config["revision"];
    base = fmt::format("{}{}@{}", host::kHubPrefix, base,
                       revision.is_string() ? revision.get<std::string>() : "main");
  }
  try {
    const size_t first_input = local_inputs.size();
    const fs::path path = locate(base).path;
    // As it is named, since a link may come to lead elsewhere.
    if (!host::is_hub_name(base)) local_inputs.at(first_input) = fs::absolute(base);
    if (is_lone_adapter(path)) fail("it has no weights but an adapter's");
    progress.note("the adapter's base is " + base);
    return path;
  } catch (const host::Failure& failure) {
    fail("the adapter's base is {}: {}; or else, {}", base, failure.what(), cure);
  }
}

// It may be named by one of its two files.
fs::path Locator::locate_adapter(const std::string& typed) {
  const fs::path file = fs::path(typed).filename();
  const bool in_folder = file == kAdapterConfigFile || file == kAdapterWeightsFile;
  fs::path folder = in_folder ? fs::absolute(typed).parent_path() : locate(typed).path;
  if (!has_adapter(folder)) {
    fail("{} is no folder with an {}; give --adapter what PEFT's save_pretrained wrote", typed,
         kAdapterConfigFile);
  }
  return folder;
}

void protect_files(const fs::path& path, const std::string& role,
                   const host::OutputGuard& outputs) {
  outputs.protect(role, path);
  const fs::path folder = fs::is_directory(path) ? path : (fs::current_path() / path).parent_path();
  std::error_code ignored;
  for (const fs::path& place : {folder, folder / host::kTemplateFolder}) {
    for (const fs::path& file : fs::directory_iterator(place, ignored)) {
      const fs::path extension = file.extension();
      if (extension == ".safetensors" || extension == ".json" || extension == ".jinja" ||
          extension == ".gguf" || file.filename() == kSentencePieceFile ||
          file.filename() == "merges.txt") {
        outputs.protect(role, file);
      }
    }
  }
}

}  // namespace

Source find_source(const std::string& typed, const std::string& adapter, Progress& progress,
                   const Fetching& fetching) {
  Locator locator = {progress, fetching};
  Source source = locator.locate(typed);
  if (is_lone_adapter(source.path)) {
    if (adapter == kNoAdapter)
      fail(Exit::usage, "{} holds only an adapter; leave out --adapter none", typed);
    source.adapters = {source.path};
    source.path = locator.locate_base(source.path);
  }
  if (adapter != kNoAdapter && has_adapter(source.path))
    source.adapters.insert(source.adapters.begin(), source.path);
  if (adapter != kNoAdapter && !adapter.empty()) {
    const fs::path named = locator.locate_adapter(adapter);
    const auto is_named = [&](const fs::path& folder) { return fs::equivalent(folder, named); };
    if (std::ranges::none_of(source.adapters, is_named)) source.adapters.push_back(named);
  }
  source.local_inputs = std::move(locator.local_inputs);
  return source;
}

void protect_source(const Source& source, const host::OutputGuard& outputs) {
  protect_files(source.path, "part of the checkpoint", outputs);
  for (const fs::path& adapter : source.adapters)
    protect_files(adapter, "part of the adapter", outputs);
}

}  // namespace thimble::convert
