#include "tools/convert/hub/hub.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "arena/checked.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/families/config.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/hub/http.h"
#include "tools/convert/hub/hub_cache.h"
#include "tools/convert/sources/adapter_config.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/convert/text/text_source.h"
#include "tools/host/files/descriptor.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;
constexpr uint64_t kMostDescriptionBytes = 256 * kMiB;  // Of any file but the weights.
constexpr int kAttempts = 3;

// Exists while the folder holds one whole version of the model.
constexpr const char* kCompleteMarker = ".complete";

// Trouble that passes, unlike a model that is unknown or gated.
struct Unreachable : host::Failure {
  explicit Unreachable(const std::string& message) : Failure(Exit::bad_input, message) {}
};

fs::path cache_root() {
  if (cache_home().empty()) fail("there is nowhere to keep downloads; set XDG_CACHE_HOME or HOME");
  return cache_home() / "thimble";
}

// The hub names a large file by its SHA-256, and a small one as Git does.
bool has_hash(const fs::path& path, const std::string& hash) {
  if (!fs::is_regular_file(path)) return false;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  const bool git = hash.size() == kSha1Digits;
  if (EVP_DigestInit(digest.get(), git ? EVP_sha1() : EVP_sha256()) != 1) {
    fail("OpenSSL cannot compute the hash of {}", path.string());
  }
  if (git) {
    const std::string prefix = fmt::format("blob {}", fs::file_size(path));
    EVP_DigestUpdate(digest.get(), prefix.c_str(), prefix.size() + 1);
  }
  std::ifstream file(path, std::ios::binary);
  std::vector<char> buffer(kMiB);
  while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    EVP_DigestUpdate(digest.get(), buffer.data(), file.gcount());
  }
  std::vector<uint8_t> result(hash.size() / 2);
  EVP_DigestFinal(digest.get(), result.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(result, "")) == hash;
}

// Empty unless the answer states one.
std::string stated_hash(const HttpReply& reply) {
  std::string tag = reply.header("x-linked-etag");
  if (tag.empty()) tag = reply.header("etag");
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  const bool valid = (tag.size() == kSha1Digits || tag.size() == kSha256Digits) &&
                     tag.find_first_not_of("0123456789abcdef") == std::string::npos;
  return valid ? tag : "";
}

class Mirror {
 public:
  Mirror(const HubModel& model, Progress& progress)
      : model_(model),
        title_(model.owner + "/" + model.name),
        endpoint_(read_environment("HF_ENDPOINT", "https://huggingface.co")),
        client_(read_environment("HF_TOKEN")),
        progress_(progress) {
    endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
    const std::string revision = host::replace_all(model.revision, "/", "%2F");
    base_url_ = fmt::format("{}/{}/resolve/{}/", endpoint_, title_, revision);
    // From here on it is only shown, so it loses any password.
    if (const size_t at = endpoint_.rfind('@'); at != endpoint_.npos) {
      const size_t slashes = endpoint_.find("//");
      const size_t user = slashes < at ? slashes + 2 : 0;
      endpoint_.erase(user, at + 1 - user);
    }
    folder_ = cache_root() / "hub" / model.owner / model.name / revision;
  }

  const fs::path& folder() const { return folder_; }

  void update() {
    const bool has_config = fetch("config.json", /*keeps_copy=*/true);
    if (has_config && !is_geometry_checkpoint(folder_)) fetch_text_files();
    const bool has_adapter = fetch(kAdapterConfigFile, /*keeps_copy=*/!has_config);
    if (!has_config && !has_adapter) {
      fail(
          "{} has no model {} with a config.json at revision {}; check the name, or for a GGUF "
          "file download it and give its path",
          endpoint_, title_, model_.revision);
    }
    if (has_adapter) fetch(kAdapterWeightsFile);
    if (!has_config) {
      fetch_tokenizer();
    } else if (!fetch_weights() && !has_adapter) {
      fail("{} has no weights in the safetensors format", title_);
    }
    std::ofstream(folder_ / kCompleteMarker).flush();
  }

 private:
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

  // These two return false if the model has none.
  bool fetch_tokenizer() {
    const bool found = fetch("tokenizer.json") || fetch(kSentencePieceFile);
    for (const char* name :
         {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
          "generation_config.json", "chat_template.jinja", "chat_template.json"}) {
      fetch(name);
    }
    return found;
  }

  bool fetch_weights() {
    if (fetch(kSingleWeightsFile)) return true;
    if (!fetch(kShardIndexFile)) return false;
    for (const std::string& shard : list_shards(folder_ / kShardIndexFile)) require(shard);
    return true;
  }

  void require(const std::string& name) {
    if (!fetch(name)) fail("{} has no {}, so it cannot be converted", title_, name);
  }

  // Returns false if the model has no such file. A model that has left the hub keeps its copy here,
  // so the files that show whether it has are asked for with `keeps_copy`.
  bool fetch(const std::string& name, bool keeps_copy = false) {
    const fs::path path = folder_ / name;
    const HttpReply reply = client_.head(base_url_ + name, "x-linked-etag");
    if (reply.status == 404) {
      if (!keeps_copy && fs::remove(path)) fs::remove(folder_ / kCompleteMarker);
      return false;
    }
    check(reply);
    const std::string hash = stated_hash(reply);
    if (hash.empty()) {
      throw Unreachable(fmt::format("{} gave no hash for {}; check HF_ENDPOINT", endpoint_, name));
    }
    const std::string commit = reply.header("x-repo-commit");
    if (commit_.empty()) commit_ = commit;
    if (!commit.empty() && commit != commit_) {
      fail("{} changed during the download; run the command again", title_);
    }

    if (!has_hash(path, hash)) {
      const fs::path part = folder_ / fmt::format("{}.{}.part", name, hash);
      if (!link_cached_blob(part, hash)) download(name, part, hash);
      fs::remove(folder_ / kCompleteMarker);
      fs::rename(part, path);
    }
    return true;
  }

  // What transformers has downloaded need not take the time or the disk again.
  bool link_cached_blob(const fs::path& part, const std::string& hash) const {
    const fs::path blob = cached_repository(model_.owner, model_.name) / "blobs" / hash;
    std::error_code error;
    if (!fs::is_regular_file(blob, error) || !has_hash(blob, hash)) return false;
    fs::remove(part);
    fs::create_symlink(fs::absolute(blob), part, error);
    return !error;
  }

  void download(const std::string& name, const fs::path& part, const std::string& hash) {
    const auto watch = [&](uint64_t bytes, uint64_t total_bytes) {
      if (total_bytes < 16 * kMiB) return;
      progress_.update(fmt::format("downloading {} ({} MiB)", name, total_bytes / kMiB), bytes,
                       total_bytes);
    };
    const bool is_weights = name.ends_with(".safetensors");
    HttpReply reply;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (!std::ofstream(part, std::ios::app)) {
        fail("cannot write {}; set XDG_CACHE_HOME to a folder of yours", part.string());
      }
      reply = client_.download(base_url_ + name, part,
                               is_weights ? UINT64_MAX : kMostDescriptionBytes, watch);
      if (reply.too_long) {
        fs::remove(part);
        fail("{} of {} is larger than {} MiB", name, title_, kMostDescriptionBytes / kMiB);
      }
      if (reply.status == 416) reply = {};  // Nothing is left to send.
      if (!reply.failure.empty()) continue;
      if (has_hash(part, hash)) return;
      fs::remove(part);
    }
    check(reply);
    fail("{} of {} does not match the hub's hash; try again later", name, title_);
  }

  void check(const HttpReply& reply) const {
    if (reply.header("x-error-code") == "GatedRepo") {
      fail("{} is gated; accept its terms at {}/{} and set HF_TOKEN", title_, endpoint_, title_);
    }
    if (reply.status == 401 || reply.status == 403) {
      fail(
          "{} is unknown, private or gated; check the name, or set HF_TOKEN to a token with access",
          title_);
    }
    if (!reply.failure.empty()) {
      throw Unreachable(
          fmt::format("cannot download from {}: {}; check the network and run the command again",
                      endpoint_, reply.failure));
    }
  }

  const HubModel& model_;
  std::string title_;
  std::string endpoint_;
  std::string base_url_;
  std::string commit_;
  fs::path folder_;
  HttpClient client_;
  Progress& progress_;
};

}  // namespace

HubModel::HubModel(const std::string& source) {
  const size_t at = std::min(source.find('@'), source.size());
  const size_t slash = source.find('/');
  if (slash < at) {
    owner = source.substr(kHubPrefix.size(), slash - kHubPrefix.size());
    name = source.substr(slash + 1, at - slash - 1);
  }
  revision = at == source.size() ? "main" : source.substr(at + 1);
  if (!is_plain_name(owner) || !is_plain_name(name) ||
      !is_plain_name(host::replace_all(revision, "/", "-"))) {
    fail(Exit::usage, "'{}' is not of the form hf:OWNER/NAME or hf:OWNER/NAME@REVISION", source);
  }
}

fs::path fetch_checkpoint(const HubModel& model, Progress& progress) {
  Mirror mirror(model, progress);
  const fs::path& folder = mirror.folder();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create {}: {}; set XDG_CACHE_HOME", folder.string(), error.message());

  // A second download of the same model waits. A file system without locks goes unguarded.
  const host::Descriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  flock(lock.get(), LOCK_EX);
  try {
    if (const std::string offline = read_environment("HF_HUB_OFFLINE", "0");
        offline == "1" || offline == "true") {
      throw Unreachable(fmt::format("{}/{} has not been downloaded; unset HF_HUB_OFFLINE",
                                    model.owner, model.name));
    }
    mirror.update();
    return folder;
  } catch (const Unreachable&) {
    fs::path copy = fs::exists(folder / kCompleteMarker)
                        ? folder
                        : find_snapshot(cached_repository(model.owner, model.name), model.revision);
    if (copy.empty()) throw;
    progress.note("the hub cannot be reached; using the copy in " + copy.string());
    return copy;
  }
}

}  // namespace thimble::convert
