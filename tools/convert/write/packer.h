// From a checkpoint's floats to a model's matrices.
#pragma once

#include <cstdint>

#include "tools/convert/base/progress.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

enum class Rounding : uint8_t {
  nearest,
  gptq,
  as_inputs,  // For a working copy in int8. It is the quickest, and otherwise like `nearest`.
};

struct Packer {
  const Tensors& tensors;
  ModelBuilder& builder;
  uint32_t threads = 1;
  Progress* progress = nullptr;
  Stage stage = Stage::converting;
  uint64_t packed_values = 0;

  // Fills in a group's matrices, and adjusts its tables to suit. GPTQ needs the input's Hessian.
  void pack(const LinearGroup& group, const InputStatistics* input = nullptr,
            Rounding rounding = Rounding::nearest);

  void pack_uncalibrated(const Groups& groups) {
    for (const LinearGroup* group : groups) pack(*group);
  }

  void count_packed(uint64_t values);
};

}  // namespace thimble::convert
