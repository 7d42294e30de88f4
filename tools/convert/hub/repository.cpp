#include "tools/convert/hub/repository.h"

#include <openssl/evp.h>

#include <fstream>

#include "arena/checked.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/sources/gguf.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/host/cache/folders.h"
#include "tools/host/json.h"

namespace thimble::convert {

namespace fs = std::filesystem;

namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;
constexpr uint64_t kMostDescriptionBytes = 256 * kMiB;  // Of any file but the weights.
constexpr int kAttempts = 3;
constexpr long kHeadSeconds = 15;
constexpr long kBodySeconds = 30;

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

}  // namespace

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

Repository::Repository(const host::HubName& model, bool patient, Progress& progress)
    : title_(model.repository()),
      progress_(progress),
      token_(find_hub_token()),
      client_(make_settings(patient)) {
  std::string endpoint = host::read_environment("HF_ENDPOINT", "https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  files_url_ = fmt::format("{}/{}/resolve/{}/", endpoint, title_, model.escaped_revision());
  listing_url_ =
      fmt::format("{}/api/models/{}/revision/{}", endpoint, title_, model.escaped_revision());
  if (const size_t at = endpoint.rfind('@'); at != endpoint.npos) {
    const size_t slashes = endpoint.find("//");
    const size_t user = slashes < at ? slashes + 2 : 0;
    endpoint.erase(user, at + 1 - user);
  }
  shown_endpoint_ = endpoint;
}

HttpSettings Repository::make_settings(bool patient) {
  HttpSettings settings = {token_.secret, timeout_seconds("HF_HUB_ETAG_TIMEOUT", kHeadSeconds),
                           timeout_seconds("HF_HUB_DOWNLOAD_TIMEOUT", kBodySeconds)};
  if (!patient) return settings;
  settings.on_busy = [this](long status, int64_t seconds) {
    progress_.note(fmt::format("the hub is busy (HTTP {}); trying again in {} s", status, seconds));
  };
  return settings;
}

std::optional<std::string> Repository::find_hash(const std::string& name) {
  const HttpReply reply = client_.head(files_url_ + name, "x-linked-etag");
  if (reply.status == 404) return std::nullopt;
  check_reply(reply);
  std::string hash = stated_hash(reply);
  if (hash.empty())
    throw Unavailable(fmt::format("{} gave no hash for {}; check HF_ENDPOINT", endpoint(), name));
  const std::string commit = reply.header("x-repo-commit");
  if (commit_.empty()) commit_ = commit;
  if (!commit.empty() && commit != commit_)
    fail("{} changed during the download; run the command again", title_);
  return hash;
}

void Repository::download(const std::string& name, const fs::path& part, const std::string& hash) {
  const bool hidden = is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS");
  const auto watch = [&](uint64_t bytes, uint64_t total_bytes) {
    if (hidden || total_bytes < 16 * kMiB) return;
    progress_.update(fmt::format("downloading {} ({} MiB)", name, total_bytes / kMiB), bytes,
                     total_bytes);
  };
  HttpReply reply;
  // The client has made its own attempts for an answer that refuses.
  for (int attempt = 0; attempt < kAttempts && reply.status < 400; ++attempt) {
    if (!std::ofstream(part, std::ios::app))
      fail("cannot write {}; set XDG_CACHE_HOME to a folder of yours", part.string());
    reply = client_.download(files_url_ + name, part,
                             is_weights_file(name) ? UINT64_MAX : kMostDescriptionBytes, watch);
    if (reply.too_long) {
      fs::remove(part);
      fail("{} of {} is larger than {} MiB", name, title_, kMostDescriptionBytes / kMiB);
    }
    if (reply.status == 416) reply = {};  // Nothing is left to send.
    if (!reply.failure.empty()) continue;
    if (has_hash(part, hash)) return;
    fs::remove(part);
  }
  check_reply(reply);
  fail("{} of {} does not match the hub's hash; try again later", name, title_);
}

void Repository::download_header(const std::string& name, const fs::path& path) {
  // A GGUF file does not say how long its header is.
  constexpr uint64_t kFirstGgufBytes = 16384;
  const bool is_gguf = name.ends_with(".gguf");
  std::ofstream file(path, std::ios::binary);
  std::string start;
  uint64_t total_bytes = UINT64_MAX;
  uint64_t wanted_bytes = is_gguf ? kFirstGgufBytes : safetensors_header_bytes(start);
  while (start.size() < std::min(wanted_bytes, total_bytes)) {
    const HttpReply reply = client_.get(files_url_ + name, start.size(), wanted_bytes);
    check_reply(reply);
    if (reply.body.empty() || reply.total_bytes == 0)
      throw Unavailable(fmt::format("{} gave no size for {}; check HF_ENDPOINT", endpoint(), name));
    if (!(file << reply.body << std::flush)) fail("cannot write {}; set TMPDIR", path.string());
    start += reply.body;
    total_bytes = reply.total_bytes;
    wanted_bytes = !is_gguf                    ? safetensors_header_bytes(start)
                   : ends_in_gguf_header(path) ? 2 * uint64_t{start.size()}
                                               : 0;
  }
  fs::resize_file(path, total_bytes);
}

std::vector<std::string> Repository::list_files() {
  constexpr uint64_t kMostListingBytes = 16 * kMiB;
  constexpr host::JsonLimits kLimits = {.nesting = 64, .values = 1U << 20U};
  const std::string body = client_.get(listing_url_, 0, kMostListingBytes).body;
  if (!host::find_excess(body, kLimits).empty()) return {};
  const auto listing = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  std::vector<std::string> names;
  for (const nlohmann::json& file : host::member(listing, "siblings")) {
    if (const nlohmann::json& name = host::member(file, "rfilename"); name.is_string())
      names.push_back(name);
  }
  return names;
}

void Repository::check_reply(const HttpReply& reply) const {
  const std::string cure =
      token_.secret.empty()
          ? "run `hf auth login` or set HF_TOKEN"
          : fmt::format("see that the token in {} is valid and has access", token_.origin);
  if (reply.header("x-error-code") == "GatedRepo")
    throw Unavailable(fmt::format("{} is gated; accept its terms at {}/{}, and {}", title_,
                                  endpoint(), title_, cure));
  if (reply.status == 401 || reply.status == 403)
    throw Unavailable(
        fmt::format("{} is unknown, private or gated; check the name, or {}", title_, cure));
  if (reply.failure.empty()) return;

  std::string advice = "check the network and run the command again";
  if (reply.status == 429 || reply.status >= 500) advice = "the hub is busy, so try again later";
  if (reply.wait_seconds > 0)
    advice = fmt::format("the hub asks for a wait of {} minutes", (reply.wait_seconds + 59) / 60);
  throw Unavailable(
      fmt::format("cannot download from {}: {}; {}", endpoint(), reply.failure, advice));
}

}  // namespace thimble::convert
