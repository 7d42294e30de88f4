#include "tools/host/cache/hub_name.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host {

HubName::HubName(const std::string& typed) {
  const size_t at = std::min(typed.find('@'), typed.size());
  revision = at == typed.size() ? kMainRevision : std::string_view(typed).substr(at + 1);
  std::vector<std::string> parts;
  // Hugging Face's own tools write hf://OWNER/NAME.
  const size_t start = kHubPrefix.size() + (typed.starts_with("hf://") ? 2 : 0);
  std::istringstream path(typed.substr(start, at - start));
  for (std::string part; std::getline(path, part, '/');) parts.push_back(part);

  if (parts.size() < 2 || !std::ranges::all_of(parts, is_plain_name) ||
      (parts.size() > 2 && !parts.back().ends_with(".gguf")) ||
      !is_plain_name(replace_all(revision, "/", "-")) || revision.ends_with(".gguf")) {
    fail(
        Exit::usage,
        "'{}' is not of the form hf:OWNER/NAME or hf:OWNER/NAME/FILE.gguf, with any @REVISION last",
        typed);
  }
  owner = parts[0];
  name = parts[1];
  file = fmt::format("{}", fmt::join(parts.begin() + 2, parts.end(), "/"));
}

std::string HubName::escaped_revision() const { return replace_all(revision, "/", "%2F"); }

std::string HubName::text() const {
  return fmt::format("{}{}{}{}", kHubPrefix, repository(), file.empty() ? "" : "/" + file,
                     revision == kMainRevision ? "" : "@" + revision);
}

std::string suggest_hub_name(std::string name) {
  if (name.ends_with(".thm") || name.ends_with(".gguf")) return "";
  for (const std::string_view prefix : {"https://", "huggingface.co/", "hf.co/"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  const size_t slash = name.find('/');
  const std::string owner = name.substr(0, slash);
  if (!is_plain_name(replace_all(owner, ":", "-")) || access(owner.c_str(), F_OK) == 0) return "";
  const bool whole = slash != name.npos && is_plain_name(name.substr(slash + 1));
  return "; for a model on Hugging Face, write hf:" + (whole ? name : "OWNER/NAME");
}

}  // namespace thimble::host
