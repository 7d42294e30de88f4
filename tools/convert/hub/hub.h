// Checkpoints and GGUF files from the Hugging Face hub.
#pragma once

#include <filesystem>

#include "tools/convert/base/progress.h"
#include "tools/host/cache/hub_name.h"

namespace thimble::convert {

struct Fetching {
  bool must_ask = false;  // No earlier copy will do in place of the hub's answer.
  // If it is given, the files go below it and not into the cache, and the weights have only their
  // headers.
  std::filesystem::path headers_folder;
};

// Brings the model's download up to date, and returns its folder or its GGUF file. If the hub
// cannot be reached, one that an earlier run completed will do, or else one in Hugging Face's own
// cache.
std::filesystem::path fetch_checkpoint(const host::HubName& model, const Fetching& fetching,
                                       Progress& progress);

}  // namespace thimble::convert
