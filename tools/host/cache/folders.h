// Where the user's cache keeps things. docs/guide/models.md shows its layout.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tools/host/cache/hub_name.h"
#include "tools/host/files/descriptor.h"

namespace thimble::host {

// Beside a download, while it is one whole version of its model.
inline constexpr const char* kCompleteSuffix = ".complete";
inline constexpr const char* kPartialSuffix = ".part";

// An environment variable that is empty counts as unset.
std::string read_environment(const char* name, const std::string& fallback = "");

// XDG_CACHE_HOME or its default. Empty if there is no home either.
std::filesystem::path cache_home();

// These throw a Failure if there is none.
std::filesystem::path conversions_root();
std::filesystem::path downloads_root();
std::filesystem::path downloads_of(const HubName& model);

// Whether a file lies beside the cached models, or is one. Its path must have no links.
bool is_in_conversions(const std::filesystem::path& file);

// Until this process ends, nothing that was downloaded from the model's repository is removed.
void keep_downloads(const HubName& model);

// In order of name. Empty unless it is a folder that can be read.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

// Creates the folder, and keeps other processes out of it until the result is closed or this
// process dies. If it has to wait, it calls on_busy first. A file system without locks goes
// unguarded.
Descriptor lock_folder(const std::filesystem::path& folder, const std::function<void()>& on_busy);

}  // namespace thimble::host
