// A model file in the making.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "format/model_generated.h"
#include "format/tiles.h"
#include "tools/convert/buffers.h"
#include "tools/convert/checkpoint.h"
#include "tools/convert/recipe.h"

namespace thimble::convert {

struct Draft {
  schema::ModelT model;
  Bytes weights;

  uint32_t find(const std::string& matrix_name) const;
  Matrix matrix(uint32_t index) const;
  uint8_t* matrix_data(uint32_t index) {
    return &weights[addressable(model.matrices[index]->offset)];
  }
  std::vector<float>& gain(uint32_t layer, StageIndex stage);
  bool decoder_has_integers() const;
  bool encoder_has_integers() const;
  bool has_integers(const Stage& stage) const;

  // Records the weights' checksums, and returns what precedes them in the file.
  Bytes seal();
  Bytes whole_file();
};

// The header and the padded metadata, taken as they are.
Bytes write_head(const schema::ModelT& model, uint64_t weight_bytes);

// Places the matrices of the first `layers` layers in the order that a forward pass reads them.
// `base` gives the name and the text tables. With an image format, the encoder's matrices follow.
// The decoder is valid, with every weight zero; an encoder is not until it has been packed.
Draft lay_out(const schema::ModelT& base, const Checkpoint& checkpoint, const Recipe& recipe,
              uint32_t layers, std::unique_ptr<schema::ImageFormatT> image_format = nullptr);

}  // namespace thimble::convert
