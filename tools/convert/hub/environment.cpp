#include "tools/convert/hub/environment.h"

#include <cctype>
#include <cstdlib>
#include <fstream>

#include "tools/host/cache/folders.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;
using host::read_environment;

// As Python's expanduser and expandvars do. A variable that is unset stays as it is written.
fs::path expanded_path(std::string text) {
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, read_environment("HOME", "~"));
  for (size_t at = 0; (at = text.find('$', at)) != text.npos;) {
    const bool braced = text[at + 1] == '{';
    const size_t first = at + (braced ? 2 : 1);
    size_t end = first;
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_') ++end;
    const char* value = std::getenv(text.substr(first, end - first).c_str());
    if (value == nullptr || (braced && text[end] != '}')) {
      at = end;
      continue;
    }
    text.replace(at, end + (braced ? 1 : 0) - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

fs::path path_from(const char* variable, const fs::path& fallback) {
  return expanded_path(read_environment(variable, fallback));
}

// Without a home it lies nowhere, and not in the current folder.
fs::path hugging_face_home() {
  return path_from("HF_HOME",
                   (host::cache_home().empty() ? "/dev/null" : host::cache_home()) / "huggingface");
}

std::string cleaned_token(std::string token) {
  std::erase_if(token, [](char letter) { return letter == '\r' || letter == '\n'; });
  return std::string(host::trimmed(token));
}

}  // namespace

bool is_switched_on(const char* variable) {
  const std::string value = host::lowered(read_environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

const char* offline_variable() {
  const char* variable =
      read_environment("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  return is_switched_on(variable) ? variable : nullptr;
}

HubToken find_hub_token() {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  const char* variable =
      read_environment("HF_TOKEN").empty() ? "HUGGING_FACE_HUB_TOKEN" : "HF_TOKEN";
  if (std::string secret = cleaned_token(read_environment(variable)); !secret.empty())
    return {secret, variable};

  constexpr size_t kMostTokenBytes = 16384;
  const fs::path path = path_from("HF_TOKEN_PATH", hugging_face_home() / "token");
  std::string saved(kMostTokenBytes, '\0');
  saved.resize(
      static_cast<size_t>(std::ifstream(path).read(saved.data(), std::ssize(saved)).gcount()));
  return {cleaned_token(saved), path};
}

long timeout_seconds(const char* variable, long fallback) {
  const long seconds = host::number_from<uint16_t>(read_environment(variable)).value_or(0);
  return seconds > 0 ? seconds : fallback;
}

fs::path hugging_face_cache() {
  return path_from("HF_HUB_CACHE", path_from("HUGGINGFACE_HUB_CACHE", hugging_face_home() / "hub"));
}

}  // namespace thimble::convert
