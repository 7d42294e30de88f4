// From a checkpoint's floats to a draft's matrices.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/convert/checkpoint.h"
#include "tools/convert/draft.h"
#include "tools/convert/moments.h"
#include "tools/convert/schedule.h"

namespace thimble::convert {

class Encoder {
 public:
  Encoder(const Checkpoint& checkpoint, Draft& draft, uint32_t threads)
      : checkpoint_(checkpoint), draft_(draft), threads_(threads) {}

  // Fills in a stage of a layer, and returns its gain. Moments may be null.
  std::vector<float> encode_stage(const Stage& stage, const Moments* moments);

  // Sets their gains too.
  void encode_embedding_and_head(const Moments* head_moments);

  void encode_all_uncalibrated();

  // How evenly a kind of stage treats its channels.
  struct Tuning {
    int scale_roots;  // A channel scale is this many square roots of a ratio of mean squares.
    float damping;
  };

 private:
  // Returns the channel scales.
  std::vector<float> encode(const Stage& stage, const Moments* moments, const Tuning& tuning);
  void store(uint32_t index, const FloatMatrix& weights, const std::vector<float>& scales,
             const Schedule& schedule);

  const Checkpoint& checkpoint_;
  Draft& draft_;
  uint32_t threads_;
};

}  // namespace thimble::convert
