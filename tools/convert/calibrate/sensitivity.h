// Measuring which matrices matter. A short text passes through the model once for each group of
// them, with noise in their weights, and the change in the likeliest logits is their sensitivity.
#pragma once

#include "tools/convert/calibrate/survey.h"
#include "tools/convert/write/max_size.h"

namespace thimble::convert {

// `corrected` says that a Corrector will run. The result has the same bits on every CPU.
Sensitivities measure_sensitivities(const Context& context, const Survey& survey,
                                    const ModelBuilder& builder, Rounding rounding, bool corrected);

}  // namespace thimble::convert
