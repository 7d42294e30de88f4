#include "tools/host/cache/hub_name.h"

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
  std::istringstream path(typed.substr(kHubPrefix.size(), at - kHubPrefix.size()));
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

}  // namespace thimble::host
