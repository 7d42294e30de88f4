// Getting a model from where the caller has it to where it runs.
#pragma once

#include <cstdint>

#include "format/model_file.h"
#include "platform/status.h"
#include "platform/workers.h"
#include "thimble/thimble.h"

namespace thimble {

Result<ModelFile> open_model(const thimble_file* file);

// Copies the head to `copy`, which has room for the whole file, and opens it there.
Result<ModelFile> copy_head(const thimble_file& file, const ModelFile& original, uint8_t* copy);

// Verifies the weights, after copying them if `copy` is not null. A block is checked while it is
// still in the cache of the core that read it.
Status load_weights(const thimble_file& file, const ModelFile& model, uint8_t* copy,
                    platform::Workers& workers);

}  // namespace thimble
