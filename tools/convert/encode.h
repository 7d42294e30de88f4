// From a checkpoint's floats to a draft's matrices.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/convert/checkpoint.h"
#include "tools/convert/draft.h"

namespace thimble::convert {

class Encoder {
 public:
  Encoder(const Checkpoint& checkpoint, Draft& draft, uint32_t threads)
      : checkpoint_(checkpoint), draft_(draft), threads_(threads) {}

  // Each fills in some matrices and the gain before them.
  void encode_stage(uint32_t layer, StageIndex stage);
  void encode_embedding_and_head();

 private:
  std::vector<float> encode(const Stage& stage, bool head);
  void store(uint32_t index, const FloatMatrix& weights, const std::vector<float>& scales);

  const Checkpoint& checkpoint_;
  Draft& draft_;
  uint32_t threads_;
};

}  // namespace thimble::convert
