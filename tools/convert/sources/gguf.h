// The container: GGUF versions 2 and 3, in one file or split into several.
#pragma once

#include <filesystem>

#include "tools/convert/base/json_config.h"
#include "tools/convert/sources/tensors.h"

namespace thimble::convert {

struct GgufFile {
  JsonConfig metadata;
  Tensors tensors;  // By GGUF's own names.
};

// Reads only the headers. Of a split model, `path` is the first part.
GgufFile read_gguf(const std::filesystem::path& path);

// Whether the file ends within its header. A header that is damaged does not count.
bool ends_in_gguf_header(const std::filesystem::path& path);

}  // namespace thimble::convert
