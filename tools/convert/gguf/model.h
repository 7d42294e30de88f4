// A GGUF file's model, in the terms of a Hugging Face checkpoint.
#pragma once

#include "tools/convert/config.h"
#include "tools/convert/gguf/file.h"
#include "tools/convert/text/text_source.h"

namespace thimble::convert {

Config gguf_config(const GgufFile& file, Progress& progress);
Tensors gguf_tensors(const GgufFile& file, const Config& config);
TextSource gguf_text(const Settings& metadata);

}  // namespace thimble::convert
