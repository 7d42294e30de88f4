#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

struct Divergence {
  double nats = 0;      // The mean KL from the checkpoint's next-token distribution...
  uint32_t tokens = 0;  // ...over this many.
};

// Text for a few sequences, which is the same for every recipe and which calibration never sees.
constexpr SampleShape kHeldOut = {
    .sequences = 8, .tokens = 160, .seed = uint64_t{1} << 32U, .first_word = 512};

Divergence measure_divergence(const Context& context, const std::vector<Sample>& held_out,
                              ModelBuilder& builder);

// The checkpoint's logits for rows that its head reads, before any cap.
FloatMatrix exact_logits(const Context& context, const std::string& head,
                         const FloatMatrix& inputs);

}  // namespace thimble::convert
