// A GGUF file's model, in the terms of a Hugging Face checkpoint.
#pragma once

#include "tools/convert/families/config.h"
#include "tools/convert/sources/gguf.h"

namespace thimble::convert {

Config gguf_config(const GgufFile& file, Progress& progress, bool long_context = false);
Tensors gguf_tensors(const GgufFile& file, const Config& config);

}  // namespace thimble::convert
