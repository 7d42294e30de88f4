#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/survey.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

struct Divergence {
  double nats = 0;      // The mean KL from the checkpoint's next-token distribution...
  uint32_t tokens = 0;  // ...over this many.
};

Divergence measure_divergence(const Context& context, const std::vector<ExactSample>& held_out,
                              ModelBuilder& builder);

// The checkpoint's logits for rows that its head reads, before any cap.
FloatMatrix exact_logits(const Context& context, const std::string& head,
                         const FloatMatrix& inputs);

}  // namespace thimble::convert
