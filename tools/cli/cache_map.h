#pragma once

#include <string>

#include "tools/cli/model.h"

namespace thimble::cli {

// An SVG of the positions that each KV head holds, coloured by tier. Its size does not grow with
// the stream's length.
std::string draw_cache_map(Model& model);

}  // namespace thimble::cli
