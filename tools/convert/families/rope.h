#pragma once

#include "tools/convert/base/json_config.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

// A pair that went faster would turn too far from one token to the next.
constexpr double kLeastRopeDivisor = 0.5;

// Sets each layer's RoPE, and may change the context. The layers and the context must be there
// already. With `long_context`, LongRoPE takes its long factors.
void read_rope(const JsonConfig& root, Config& config, bool long_context, Progress& progress);

}  // namespace thimble::convert
