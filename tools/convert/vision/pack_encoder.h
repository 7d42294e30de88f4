#pragma once

#include <cstdint>
#include <span>

#include "tools/convert/checkpoint.h"
#include "tools/convert/draft.h"
#include "tools/convert/moments.h"
#include "tools/convert/progress.h"
#include "tools/convert/vision/tile.h"

namespace thimble::convert {

// Takes the tiles through the encoder in FP32, a stage at a time, and packs each stage as they
// leave it. An encoder with integer matrices needs at least one. Returns a row for each of their
// tokens.
FloatMatrix pack_encoder(const Checkpoint& checkpoint, Draft& draft, std::span<const Tile> tiles,
                         Moments::Extent extent, uint32_t threads, Progress& progress);

}  // namespace thimble::convert
