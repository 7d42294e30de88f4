#pragma once

#include <cstdint>

#include "tools/cli/model_options.h"

namespace thimble::cli {

// Prints what the options' schema costs in decode speed. Each repeat writes at least `tokens`.
void bench_schema(const ModelOptions& options, uint32_t tokens, uint32_t repeats, bool json);

}  // namespace thimble::cli
