// A model file in the making.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/model_generated.h"
#include "format/tiles.h"
#include "tools/convert/families/tensor_map.h"
#include "tools/convert/quantize/recipe.h"
#include "tools/convert/write/model_buffer.h"

namespace thimble::convert {

using Groups = std::vector<const LinearGroup*>;

// Once its matrices are placed it is a valid model, whose weights are zero until they are packed.
struct ModelBuilder : TensorMap {
  ModelBuffer buffer;

  ModelBuilder() = default;
  ModelBuilder(TensorMap map, const Recipe& recipe);

  // Gives each matrix its type, and lays them end to end. A buffer of the right size is kept.
  void place(const Recipe& recipe);

  Groups decoder_groups() const {
    return select({Role::decoder_layer, Role::vocabulary, Role::per_layer_embedding});
  }
  Groups select(std::initializer_list<Role> roles, std::optional<uint32_t> layer = {}) const;
  // The group that a copy of this model, or of some of its layers, has as `copied`.
  const LinearGroup& group_like(const LinearGroup& copied) const;
  bool has_type(const Groups& some, std::initializer_list<WeightType> types) const;
  bool has_integers(const Groups& some) const {
    return has_type(some, {WeightType::int8, WeightType::int4});
  }

  Matrix matrix(uint32_t index) const;
  uint8_t* matrix_data(uint32_t index) {
    return &buffer.weights()[addressable(model.matrices[index]->offset)];
  }

  // Fails if the runtime would refuse the model's tables.
  void verify();

  // Records the weights' checksums, and returns the whole file in place.
  std::span<const uint8_t> seal();
  Bytes whole_file();  // A copy.
};

// The header and the padded metadata, taken as they are. Together they fill at least `least_bytes`.
Bytes write_head(const schema::ModelT& model, uint64_t weight_bytes, uint64_t least_bytes = 0);

}  // namespace thimble::convert
