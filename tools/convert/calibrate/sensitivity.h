// Measuring which matrices matter. A short text passes through the model once for each matrix, with
// noise in that one's weights, and the change in the likeliest logits is its sensitivity.
#pragma once

#include <cstdint>
#include <span>

#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/write/max_size.h"

namespace thimble::convert {

constexpr uint32_t kRankingSequences = 2;

// The text is made of the ends of `sources`. `corrected` says that a Corrector will run.
// The result has the same bits on every CPU.
Sensitivities measure_sensitivities(const Context& context, const ModelBuilder& builder,
                                    std::span<const Sample> sources, bool corrected);

}  // namespace thimble::convert
