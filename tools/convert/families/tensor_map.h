// How a checkpoint's tensors become a model's tables and matrices. A family writes such a map, and
// placing, calibrating and quantizing then need to know nothing more about it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/quantize/input_statistics.h"
#include "tools/convert/quantize/recipe.h"
#include "tools/convert/sources/tensors.h"

namespace thimble::convert {

constexpr const char* kHeadName = "lm_head.weight";

// A linear layer in floats.
struct FloatLinear {
  FloatMatrix weights;
  std::vector<float> bias;

  // Changes the bias so that the same outputs come of inputs that have lost `amount`.
  void absorb(std::span<const float> amount);

  // PyTorch gives a convolution a plane for each channel. The runtime keeps a pixel's channels
  // together.
  void interleave_channels(uint32_t channels);
};

// The pointers here and in LinearGroup lead into the model's tables.
struct SourceMatrix {
  std::string name;
  uint32_t rows = 0;
  uint32_t* index = nullptr;  // Into Model.matrices, once it is placed.
  std::vector<float>* bias = nullptr;
  bool never_int4 = false;
};

// The linear layers that read one input, and so share its scale and offset. Until they are packed,
// the tables have the checkpoint's values.
struct LinearGroup {
  Role role = Role::decoder_layer;
  uint32_t layer = 0;
  uint32_t columns = 0;
  std::vector<float>* input_scale = nullptr;
  std::vector<float>* input_offset = nullptr;  // Where there is one, calibration centres the input.
  std::vector<SourceMatrix> matrices;

  // Of an embedding that is tied to this head.
  uint32_t* tied_index = nullptr;
  std::vector<float>* tied_scale = nullptr;

  // Neither changes what the model computes. The first is applied to each matrix as it is read.
  std::function<void(FloatLinear&)> rearrange;
  std::function<void(std::span<FloatLinear>, const InputStatistics&)> after_centring;
  bool needs_hessian = false;  // For after_centring.

  const std::string& name() const { return matrices.front().name; }
  // A matrix's own name comes last, after any alias.
  std::vector<std::string> names_of(const SourceMatrix& matrix) const {
    if (tied_index != nullptr) return {kHeadName, matrix.name};
    return {matrix.name};
  }
  uint64_t values() const;
  std::vector<FloatLinear> read(const Tensors& tensors) const;
};

struct TensorMap {
  schema::ModelT model;
  std::vector<LinearGroup> groups;  // In the order that a forward pass reads them.
};

struct LayerRange {
  uint32_t first = 0;
  uint32_t end = 0;
};

// Writes a map, and checks each tensor's type and shape. Its names leave out ".weight".
struct TensorMapper {
  const Tensors& tensors;
  TensorMap map;
  Role role = Role::decoder_layer;  // Of the groups that come next.
  uint32_t layer = 0;

  // The scale starts as ones, and the offset as zeros.
  LinearGroup& add_group(uint32_t columns, std::vector<float>* scale,
                         std::vector<float>* offset = nullptr);

  // These add to the latest group. A bias that the checkpoint does not have is zeros.
  void add_matrix(const std::string& name, const Shape& shape, uint32_t& index,
                  std::vector<float>* bias = nullptr, bool has_bias = true);
  void add_rms_norm(const std::string& name);
  // Its bias goes into those of the matrices. An input of several rows side by side repeats it.
  void add_layer_norm(const std::string& name, uint32_t size);
};

// As many times over as fills `size`.
std::vector<float> repeated(std::span<const float> values, size_t size);

template <class Table>
Table& make_table(std::unique_ptr<Table>& field) {
  field = std::make_unique<Table>();
  return *field;
}

}  // namespace thimble::convert
