// What a model's metadata must satisfy beyond being a well-formed FlatBuffer.
#pragma once

#include <cstdint>

#include "format/model_generated.h"
#include "format/tiles.h"
#include "platform/status.h"

namespace thimble {

Status verify_model_tables(const schema::Model& model, uint64_t weight_bytes);

// The oldest format whose readers would not misread the model.
uint32_t least_version(const schema::Model& model);

inline MatrixShape shape_of(const schema::Matrix& matrix) {
  return {static_cast<WeightType>(matrix.type()), matrix.rows(), matrix.columns(),
          matrix.group_columns()};
}

}  // namespace thimble
