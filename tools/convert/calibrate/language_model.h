// Quantizing the two halves of a language model.
#pragma once

#include <span>
#include <vector>

#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/calibrate/survey.h"
#include "tools/convert/calibrate/synthetic_images.h"
#include "tools/convert/write/packer.h"

namespace thimble::convert {

// With no samples it rounds to the nearest. It `corrects` only if a Corrector is worthwhile.
void quantize_decoder(const Context& context, const Survey& survey,
                      const std::vector<Sample>& samples, bool corrects, Packer& packer);

// Integer matrices need at least one tile. Returns a row for each of the tiles' tokens, in FP32.
FloatMatrix quantize_encoder(const Context& context, std::span<const Tile> tiles, Rounding rounding,
                             Packer& packer);

}  // namespace thimble::convert
