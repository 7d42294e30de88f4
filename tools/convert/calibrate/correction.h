// Correcting for the error of earlier matrices. The samples also pass through the rounded layers,
// and each layer's last matrix is refitted to bring their residual streams back to the
// checkpoint's.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/convert/calibrate/layer_runner.h"

namespace thimble::convert {

class Corrector {
 public:
  static bool is_worthwhile(const Config& config, const ModelBuilder& builder, uint64_t tokens);

  // With the streams as they enter the first layer.
  Corrector(const Context& context, const Survey& survey, const std::vector<Sample>& samples,
            std::vector<FloatMatrix> streams, Packer& packer);

  // Packs the last group of a layer whose others are packed. `exact` are the checkpoint's streams
  // as they leave it.
  void finish_layer(uint32_t layer, const std::vector<FloatMatrix>& exact);

 private:
  const Survey& survey_;
  const std::vector<Sample>& samples_;
  std::vector<FloatMatrix> streams_;  // The rounded model's.
  Packer& packer_;
  LayerRunner runner_;
};

}  // namespace thimble::convert
