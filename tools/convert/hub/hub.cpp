#include "tools/convert/hub/hub.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "tools/convert/base/failure.h"
#include "tools/convert/families/config.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/hub/hub_cache.h"
#include "tools/convert/hub/repository.h"
#include "tools/convert/sources/adapter_config.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/convert/text/text_source.h"
#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/folders.h"
#include "tools/host/files/output_file.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

fs::path complete_marker(const fs::path& folder, const host::HubName& model) {
  return folder / (model.file + host::kCompleteSuffix);
}

// The conversion quantizes again, so a more precise file comes first.
ptrdiff_t gguf_rank(const std::string& name) {
  static constexpr std::array kBestFirst = {"f16", "f32", "q8", "q6", "q5", "q4"};
  const auto is_named = [lower = host::lowered(name)](const char* type) {
    return lower.find(type) != lower.npos;
  };
  return std::ranges::find_if(kBestFirst, is_named) - kBestFirst.begin();
}

// Copies the files that a conversion reads into a folder.
class Mirror {
 public:
  Mirror(const host::HubName& model, Repository& repository, fs::path folder, bool only_headers)
      : model_(model),
        title_(model.repository()),
        repository_(repository),
        folder_(std::move(folder)),
        only_headers_(only_headers) {}

  void update() {
    model_.file.empty() ? update_checkpoint() : update_gguf();
    std::ofstream(complete_marker(folder_, model_)).flush();
  }

 private:
  void update_checkpoint() {
    const bool has_config = fetch("config.json", /*keeps_copy=*/true);
    const bool has_adapter = fetch(kAdapterConfigFile, /*keeps_copy=*/!has_config);
    if (!has_config && !has_adapter) {
      refuse(fmt::format("{} has no model {} with a config.json at revision {}",
                         repository_.endpoint(), title_, model_.revision),
             "check the name, or for a GGUF file write hf:OWNER/NAME/FILE.gguf");
    }
    // What is left of an earlier version must not pass for the adapter's base.
    if (!has_config) fs::remove(folder_ / "config.json");
    // A repository of GGUF files may have a config.json too.
    if (!has_adapter && !repository_.find_hash(kSingleWeightsFile) &&
        !repository_.find_hash(kShardIndexFile)) {
      refuse(title_ + " has no weights in the safetensors format",
             "for a GGUF file write hf:OWNER/NAME/FILE.gguf");
    }
    if (has_config && !is_geometry_checkpoint(folder_)) fetch_text_files();
    if (has_adapter) fetch(kAdapterWeightsFile);
    if (has_config) {
      fetch_weights();
    } else {
      fetch_tokenizer();
    }
  }

  void update_gguf() {
    if (!repository_.find_hash(model_.file)) {
      refuse(fmt::format("{} has no {} at revision {}", title_, model_.file, model_.revision),
             "check the name");
    }
    for (const std::string& part : host::gguf_parts(model_.file)) require(part);
  }

  // Names the repository's GGUF files, if it has any.
  [[noreturn]] void refuse(const std::string& cause, const char* cure) {
    constexpr size_t kMostNamed = 8;
    std::vector<std::string> files = repository_.list_files();
    std::erase_if(files, [](const std::string& name) { return !host::is_gguf_model(name); });
    if (files.empty()) fail("{}; {}", cause, cure);
    std::ranges::sort(files, {}, [](const auto& name) { return std::pair(gguf_rank(name), name); });
    host::HubName best = model_;
    best.file = files.front();
    if (files.size() > kMostNamed) {
      files.resize(kMostNamed);
      files.emplace_back("and more");
    }
    const bool can_be_named = host::is_plain_name(host::replace_all(best.file, "/", "-"));
    fail("{}; {} (it has {})",
         model_.file.empty() ? title_ + " holds GGUF files, and no checkpoint"
                             : cause + ", but other GGUF files",
         can_be_named ? "name one, as in " + best.text() : "download one, and give its path",
         fmt::join(files, ", "));
  }

  // It refuses an unsupported model before its weights are downloaded.
  void fetch_text_files() {
    Progress silent;
    if (const auto encoder = read_config(folder_ / "config.json", silent).encoder) {
      require(kProcessorFile);
      fetch(kPreprocessorFile);
      read_processing(folder_, encoder->tile);
    }
    if (!fetch_tokenizer()) fail("{} has no tokenizer.json, so it cannot be converted", title_);
  }

  // Returns false if the model has none.
  bool fetch_tokenizer() {
    const bool found = fetch("tokenizer.json") || fetch(kSentencePieceFile);
    for (const char* name :
         {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
          "generation_config.json", "chat_template.jinja", "chat_template.json"}) {
      fetch(name);
    }
    fetch(fs::path(host::kTemplateFolder) / "tool_use.jinja");  // No other named one is ever used.
    return found;
  }

  void fetch_weights() {
    if (fetch(kSingleWeightsFile) || !fetch(kShardIndexFile)) return;
    for (const std::string& shard : list_shards(folder_ / kShardIndexFile)) require(shard);
  }

  void require(const std::string& name) {
    if (!fetch(name)) fail("{} has no {}, so it cannot be converted", title_, name);
  }

  // Returns false if the model has no such file. A model that has left the hub keeps its copy here,
  // so the files that show whether it has are asked for with `keeps_copy`.
  bool fetch(const std::string& name, bool keeps_copy = false) {
    const fs::path path = folder_ / name;
    const std::optional<std::string> hash = repository_.find_hash(name);
    if (hash) host::make_folder(path.parent_path());
    if (!hash) {
      if (!keeps_copy && fs::remove(path)) fs::remove(complete_marker(folder_, model_));
    } else if (only_headers_ && is_weights_file(name)) {
      repository_.download_header(name, path);
    } else if (!has_hash(path, *hash)) {
      const fs::path part = folder_ / fmt::format("{}.{}{}", name, *hash, host::kPartialSuffix);
      remove_other_parts(path, part);
      if (!link_cached_blob(part, *hash)) repository_.download(name, part, *hash);
      fs::remove(complete_marker(folder_, model_));
      fs::rename(part, path);
    }
    return hash.has_value();
  }

  // Those of a version that the hub has replaced, which would never be finished.
  static void remove_other_parts(const fs::path& path, const fs::path& part) {
    for (const fs::path& file : fs::directory_iterator(path.parent_path())) {
      if (file != part && file.extension() == host::kPartialSuffix &&
          file.stem().stem() == path.filename())
        fs::remove(file);
    }
  }

  // What transformers has downloaded need not take the time or the disk again.
  bool link_cached_blob(const fs::path& part, const std::string& hash) const {
    const fs::path blob = cached_repository(model_) / "blobs" / hash;
    std::error_code error;
    if (!fs::is_regular_file(blob, error) || !has_hash(blob, hash)) return false;
    fs::remove(part);
    fs::create_symlink(fs::absolute(blob), part, error);
    return !error;
  }

  const host::HubName& model_;
  std::string title_;
  Repository& repository_;
  fs::path folder_;
  bool only_headers_;
};

// Ours may have links to files that Hugging Face's tools have since removed.
bool has_whole_download(const host::HubName& model) {
  const fs::path folder = host::downloads_of(model);
  try {
    return fs::exists(complete_marker(folder, model)) &&
           find_missing_part(folder, model.file).empty();
  } catch (const host::Failure&) {
    return false;  // One of its files is damaged, which a download mends.
  }
}

// The folder of a whole copy, ours or Hugging Face's. With none, it fails for the hub's reason.
fs::path find_whole_copy(const host::HubName& model, const Unavailable& reason) {
  if (has_whole_download(model)) return host::downloads_of(model);
  fs::path snapshot = find_snapshot(cached_repository(model), model.revision);
  if (snapshot.empty()) fail("{}", reason.what());
  std::string missing = find_missing_part(snapshot, model.file);
  if (missing.empty() && model.file.empty() && may_lack_chat_settings(snapshot))
    missing = "tokenizer_config.json";
  if (missing.empty()) return snapshot;
  fail("{} (the snapshot in {} is only a part of it, with no {})", reason.what(), snapshot.string(),
       missing);
}

fs::path download_folder(const host::HubName& model, const Fetching& fetching, Progress& progress) {
  if (const char* variable = offline_variable()) {
    throw Unavailable(fetching.must_ask
                          ? fmt::format("the hub cannot be asked; unset {}", variable)
                          : fmt::format("{} has not been downloaded; unset {}",
                                        model.text().substr(host::kHubPrefix.size()), variable));
  }
  const bool only_headers = !fetching.headers_folder.empty();
  fs::path folder =
      only_headers ? fetching.headers_folder / model.owner / model.name / model.escaped_revision()
                   : host::downloads_of(model);
  const host::Descriptor lock = host::lock_folder(folder, [&] {
    progress.note("waiting for another process that is downloading " + model.repository());
  });
  // With a download of our own at hand, a busy hub is not worth the wait.
  const bool patient = fetching.must_ask || !has_whole_download(model);
  Repository repository(model, patient, progress);
  try {
    Mirror(model, repository, folder, only_headers).update();
  } catch (const host::Failure&) {
    // A mistyped name leaves no folders behind.
    for (int level = 0; level < 3 && rmdir(folder.c_str()) == 0; ++level)
      folder = folder.parent_path();
    throw;
  }
  return folder;
}

}  // namespace

fs::path fetch_checkpoint(const host::HubName& model, const Fetching& fetching,
                          Progress& progress) {
  fs::path folder;
  try {
    folder = download_folder(model, fetching, progress);
  } catch (const Unavailable& failure) {
    if (fetching.must_ask) throw;
    folder = find_whole_copy(model, failure);
    progress.note("the hub did not serve it; using the copy in " + folder.string());
  }
  if (fetching.headers_folder.empty()) host::keep_downloads(model);
  return model.file.empty() ? folder : folder / model.file;
}

}  // namespace thimble::convert
