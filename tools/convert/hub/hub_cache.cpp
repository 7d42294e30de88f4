#include "tools/convert/hub/hub_cache.h"

#include <algorithm>
#include <fstream>
#include <iomanip>

#include "tools/convert/families/stream3r.h"
#include "tools/convert/hub/environment.h"
#include "tools/convert/sources/adapter_config.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/convert/text/text_source.h"
#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/values.h"

namespace thimble::convert {

namespace fs = std::filesystem;

constexpr std::string_view kRepositoryPrefix = "models--";

fs::path cached_repository(const host::HubName& model) {
  return hugging_face_cache() / (std::string(kRepositoryPrefix) + model.owner + "--" + model.name);
}

fs::path find_snapshot(const fs::path& repository, const std::string& revision) {
  constexpr int kMostCommitDigits = 64;
  std::string commit = revision;
  std::ifstream(repository / "refs" / revision) >> std::setw(kMostCommitDigits) >> commit;
  const fs::path folder = repository / "snapshots" / fs::path(commit).filename();
  std::error_code ignored;
  return fs::is_directory(folder, ignored) ? folder : fs::path();
}

std::string repository_of_snapshot(const fs::path& folder) {
  const std::string name = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !name.starts_with(kRepositoryPrefix))
    return "";
  return host::replace_all(name.substr(kRepositoryPrefix.size()), "--", "/");
}

std::string find_missing_part(const fs::path& snapshot, const std::string& file) {
  const auto has = [&](const std::string& name) { return fs::exists(snapshot / name); };
  const auto first_missing = [&](const auto& names) {
    const auto missing = std::ranges::find_if_not(names, has);
    return missing == names.end() ? "" : *missing;
  };
  if (!file.empty()) return first_missing(host::gguf_parts(file));
  if (has(kAdapterConfigFile) && has(kAdapterWeightsFile)) return "";
  if (!has("config.json")) return "config.json";
  if (!has(kSingleWeightsFile)) {
    if (!has(kShardIndexFile)) return "weights in the safetensors format";
    if (std::string shard = first_missing(list_shards(snapshot / kShardIndexFile)); !shard.empty())
      return shard;
  }
  const bool has_tokenizer = has("tokenizer.json") || has(kSentencePieceFile);
  return has_tokenizer || is_geometry_checkpoint(snapshot) ? "" : "tokenizer.json";
}

bool may_lack_chat_settings(const fs::path& snapshot) {
  constexpr const char* kSettings = "tokenizer_config.json";
  const fs::path absences =
      snapshot.parent_path().parent_path() / ".no_exist" / snapshot.filename();
  return (fs::exists(snapshot / "tokenizer.json") || fs::exists(snapshot / kSentencePieceFile)) &&
         !fs::exists(snapshot / kSettings) && !fs::exists(absences / kSettings);
}

}  // namespace thimble::convert
