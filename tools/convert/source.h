// What SOURCE may be.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/convert/base/progress.h"
#include "tools/convert/hub/hub.h"
#include "tools/host/files/output_guard.h"

namespace thimble::convert {

struct Source {
  std::filesystem::path path;  // A checkpoint's folder or a GGUF file, unless the user erred.
  std::string name;
  std::vector<std::filesystem::path> adapters;      // Folders, to be merged in this order.
  std::vector<std::filesystem::path> local_inputs;  // Whatever did not come from the hub.
};

constexpr const char* kNoAdapter = "none";

// Downloads what is not at hand. An adapter that is alone brings in its base. Unless `adapter` is
// empty, it names a further one, or is kNoAdapter to leave out one that lies beside the weights.
Source find_source(const std::string& typed, const std::string& adapter, Progress& progress,
                   const Fetching& fetching = {});

// Fails if an output would replace one of its files.
void protect_source(const Source& source, const host::OutputGuard& outputs);

}  // namespace thimble::convert
