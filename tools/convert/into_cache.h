#pragma once

#include <filesystem>
#include <string>

#include "tools/convert/convert.h"

namespace thimble::convert {

// Returns the source's model in the user's cache. It converts unless one is there that is still
// right, as it may be after a wait for another process. With `update` it converts in any case.
std::filesystem::path convert_into_cache(const std::string& typed, Options options, bool update,
                                         Progress& progress);

}  // namespace thimble::convert
