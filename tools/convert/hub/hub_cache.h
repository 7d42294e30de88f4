// The folders in which Hugging Face's own tools keep downloads. We only read them.
#pragma once

#include <filesystem>
#include <string>

#include "tools/host/cache/hub_name.h"

namespace thimble::convert {

// It has blobs/, refs/ and snapshots/, if it exists.
std::filesystem::path cached_repository(const host::HubName& model);

// The folder of a branch, a tag or a commit. Empty if there is none.
std::filesystem::path find_snapshot(const std::filesystem::path& repository,
                                    const std::string& revision);

// OWNER/NAME, or empty if the folder is no snapshot. It takes a canonical path.
std::string repository_of_snapshot(const std::filesystem::path& folder);

// A snapshot has only the files that some program has asked for. This names the first thing that it
// lacks of the GGUF file, or of the checkpoint if `file` is empty. Empty if it lacks nothing.
std::string find_missing_part(const std::filesystem::path& snapshot, const std::string& file);

// Whether it has a tokenizer without its settings, which the repository is not known to lack.
bool may_lack_chat_settings(const std::filesystem::path& snapshot);

}  // namespace thimble::convert
