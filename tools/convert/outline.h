#pragma once

#include <string>

#include "tools/convert/convert.h"

namespace thimble::convert {

// The header and metadata of a model that needs as much memory as any conversion of this source
// with these options can, whatever its weights are. Of a hub's weights it reads only the headers.
Bytes make_outline(const std::string& typed, Options options, Progress& progress);

}  // namespace thimble::convert
