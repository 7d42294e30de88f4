// Runs a checkpoint a layer at a time, so that only one layer is ever in memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "tools/convert/calibrate/layerwise.h"
#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/calibrate/survey.h"
#include "tools/convert/calibrate/synthetic_images.h"

namespace thimble::convert {

// A part borrows the arguments that it was made with, and lasts until the next layer is loaded.
class LayerRunner {
 public:
  LayerRunner(const Context& context, uint32_t most_tokens)
      : context_(context), most_tokens_(most_tokens) {}

  // Layers must be loaded in order, each with the streams as they enter it.
  CopiedPart load_decoder_layer(uint32_t layer, const std::vector<Sample>& samples,
                                const std::vector<FloatMatrix>& streams);

  // The same in INT8, which is several times as fast and nearly exact. Groups before the last are
  // taken from `rounded`, if it is set.
  CopiedPart load_integer_layer(uint32_t layer, const std::vector<Sample>& samples,
                                const std::vector<FloatMatrix>& streams, const Survey& survey,
                                const ModelBuilder* rounded = nullptr);

  // A change to its weights shows in the next run.
  ModelBuilder& copy() { return copy_; }

  // With the embedding. It only shows the head's input, and computes no logits.
  CopiedPart head(std::vector<FloatMatrix>& streams) const;

  // The last layer comes with the connector, and leaves a row in `tokens` for each of the tiles'.
  CopiedPart load_encoder_layer(uint32_t layer, std::span<const Tile> tiles, FloatMatrix& tokens);

 private:
  void place(TensorMap map, const Recipe& recipe);
  void load_floats();
  void place_decoder_layer(uint32_t layer, const std::vector<FloatMatrix>& streams,
                           const Recipe& recipe);
  CopiedPart decoder_part(uint32_t layer, const std::vector<Sample>& samples);
  void run_decoder_layer(uint32_t layer, const Sample& sample, size_t sample_index, const Tap& tap);

  const Context& context_;
  uint32_t most_tokens_;
  ModelBuilder copy_;
  std::optional<LoadedModel> loaded_;
  // The streams as they entered each layer whose input a later one still needs.
  std::map<uint32_t, std::vector<FloatMatrix>> kept_streams_;
};

// The residual streams, as they enter the decoder's first layer.
std::vector<FloatMatrix> embed(const Checkpoint& checkpoint, const std::vector<Sample>& samples);

}  // namespace thimble::convert
