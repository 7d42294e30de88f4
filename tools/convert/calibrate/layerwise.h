// The calibration pipeline of every model. The runtime takes samples through a precise copy, its
// tap shows what each matrix reads, and the model's own matrices are quantized to suit.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "runtime/compute/tap.h"
#include "tools/convert/write/packer.h"

namespace thimble::convert {

// Some of a copy in floats or INT8, which is usually one layer.
struct CopiedPart {
  Groups groups;  // The copy's own.
  std::function<void(size_t sample, const Tap& tap)> run;
  Stack stack = Stack::decoder;  // Of the layer. A run may pass through others on its way.
  // The checkpoint's input scales, for groups whose copies were smoothed.
  std::map<const LinearGroup*, std::vector<float>> own_scales;
  Groups watched;  // Those whose inputs are wanted as they come, with no norm or scale.
};

// A row for each token of one sample.
struct Activations {
  std::map<Site, FloatMatrix> at;
  std::map<const LinearGroup*, FloatMatrix> inputs;  // After their norms.
  std::map<const LinearGroup*, FloatMatrix> watched;
};

// Takes a sample's residual stream through a layer. If it is empty, the copy computes its own.
Activations run_layer(const CopiedPart& layer, size_t sample, FloatMatrix& stream);

class LayerwiseQuantizer {
 public:
  // There is a residual stream for each sample.
  LayerwiseQuantizer(Packer& packer, Rounding rounding, std::vector<FloatMatrix>& streams)
      : packer_(packer), rounding_(rounding), streams_(streams) {}

  // Advances the streams past the next layer, and packs it. Only that layer's Hessians are ever in
  // memory.
  void quantize_layer(const CopiedPart& layer);

  // The same for a part of any size, in a single run of each sample that leaves the streams alone.
  // That is for rounding to the nearest, since GPTQ would hold all their Hessians at once.
  void quantize_at_once(const CopiedPart& part);

 private:
  void add(const LinearGroup& copied, FloatMatrix inputs);
  void pack(const Groups& copied);

  Packer& packer_;
  Rounding rounding_;
  std::vector<FloatMatrix>& streams_;
  std::map<const LinearGroup*, InputStatistics> statistics_;  // By the copy's groups.
};

void append_rows(const TappedRows& shown, uint32_t expected_rows, FloatMatrix& out,
                 const InputTransform* transform = nullptr);

// Calls run(tap), with a tap that calls `visit`. What that throws waits until the run is over,
// since the library is not built to be unwound.
void with_tap(const std::function<void(const TappedRows&)>& visit,
              const std::function<void(const Tap&)>& run);

}  // namespace thimble::convert
