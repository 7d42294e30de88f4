#pragma once

#include <string>
#include <string_view>

namespace thimble::host {

inline constexpr std::string_view kHubPrefix = "hf:";
inline constexpr std::string_view kMainRevision = "main";

// A model on the Hugging Face hub. Each part is safe in a path and in a URL.
struct HubName {
  // From hf:OWNER/NAME[/FILE.gguf][@REVISION]. Throws a usage Failure.
  explicit HubName(const std::string& typed);

  std::string repository() const { return owner + "/" + name; }
  std::string escaped_revision() const;  // As one part of a path.
  std::string text() const;              // The shortest way to type it.

  std::string owner;
  std::string name;
  std::string file;  // Empty for the repository's checkpoint. It may lie in a folder.
  std::string revision;
};

inline bool is_hub_name(std::string_view typed) { return typed.starts_with(kHubPrefix); }

// To follow the error for a path that does not exist, if it may be another program's kind of name.
std::string suggest_hub_name(std::string name);

}  // namespace thimble::host
