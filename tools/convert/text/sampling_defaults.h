// The sampling that a model's makers recommend.
#pragma once

#include <memory>

#include "format/text_generated.h"
#include "tools/convert/base/json_config.h"
#include "tools/convert/base/progress.h"

namespace thimble::convert {

// From a generation_config.json. Null if that says nothing of sampling. A value that is out of
// range is left out with a warning, and a setting that Thimble lacks earns a note.
std::unique_ptr<schema::SamplingT> import_sampling(const JsonConfig& config, Progress& progress);

// GGUF's general.sampling, under the names of generation_config.json.
JsonConfig gguf_generation_config(const JsonConfig& metadata);

}  // namespace thimble::convert
