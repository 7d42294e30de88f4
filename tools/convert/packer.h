// From a checkpoint's floats to a draft's matrices.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/convert/checkpoint.h"
#include "tools/convert/draft.h"
#include "tools/convert/moments.h"
#include "tools/convert/schedule.h"

namespace thimble::convert {

class Packer {
 public:
  Packer(const Checkpoint& checkpoint, Draft& draft, uint32_t threads)
      : checkpoint_(checkpoint), draft_(draft), threads_(threads) {}

  // Fills in a stage of the decoder's layers, and returns its gain. Moments may be null.
  std::vector<float> pack_stage(const Stage& stage, const Moments* moments);

  // Sets their gains too.
  void pack_embedding_and_head(const Moments* head_moments);

  void pack_decoder_uncalibrated();

  // How evenly a kind of stage treats its channels.
  struct Tuning {
    int scale_roots;  // A channel scale is this many square roots of a ratio of mean squares.
    float damping;
    float input_floor =
        0;  // For the scales, each input gains this share of the mean square of all.
  };

  // Fills in a stage's matrices from `sources`, and returns the channel scales.
  std::vector<float> pack(const Stage& stage, const std::vector<FloatMatrix>& sources,
                          const Moments* moments, const Tuning& tuning);

 private:
  std::vector<FloatMatrix> read(const Stage& stage) const;
  void store(uint32_t index, const FloatMatrix& weights, const std::vector<float>& scales,
             const Schedule& schedule);

  const Checkpoint& checkpoint_;
  Draft& draft_;
  uint32_t threads_;
};

}  // namespace thimble::convert
