#include "tools/convert/families/tensor_map.h"

#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {

void FloatLinear::absorb(std::span<const float> amount) {
  for (uint32_t row = 0; row < weights.rows; ++row) {
    bias[row] += fastest_kernels().dot(weights[row].data(), amount.data(), weights.columns);
  }
}

void FloatLinear::interleave_channels(uint32_t channels) {
  const uint32_t pixels = weights.columns / channels;
  const FloatMatrix planar = weights;
  for (uint32_t row = 0; row < planar.rows; ++row) {
    for (uint32_t column = 0; column < planar.columns; ++column)
      weights[row][column] = planar[row][column % channels * pixels + column / channels];
  }
}

uint64_t LinearGroup::values() const {
  uint64_t rows = 0;
  for (const SourceMatrix& matrix : matrices) rows += matrix.rows;
  return rows * columns;
}

std::vector<FloatLinear> LinearGroup::read(const Tensors& tensors) const {
  std::vector<FloatLinear> linears;
  for (const SourceMatrix& matrix : matrices) {
    linears.push_back({read_tensor(tensors, matrix.name)});
    if (matrix.bias != nullptr) linears.back().bias = *matrix.bias;
    if (rearrange) rearrange(linears.back());
  }
  return linears;
}

LinearGroup& TensorMapper::add_group(uint32_t columns, std::vector<float>* scale,
                                     std::vector<float>* offset) {
  if (scale != nullptr) scale->assign(columns, 1);
  if (offset != nullptr) offset->assign(columns, 0);
  return map.groups.emplace_back(LinearGroup{role, layer, columns, scale, offset});
}

void TensorMapper::add_matrix(const std::string& name, const Shape& shape, uint32_t& index,
                              std::vector<float>* bias, bool has_bias) {
  expect_tensor(tensors, name + ".weight", shape);
  const auto rows = static_cast<uint32_t>(shape.front());
  if (bias != nullptr)
    *bias = has_bias ? read_vector(tensors, name + ".bias", {rows}) : std::vector<float>(rows);
  map.groups.back().matrices.push_back({name + ".weight", rows, &index, bias});
}

void TensorMapper::add_rms_norm(const std::string& name) {
  const LinearGroup& group = map.groups.back();
  *group.input_scale = read_vector(tensors, name + ".weight", {group.columns});
}

void TensorMapper::add_layer_norm(const std::string& name, uint32_t size) {
  LinearGroup& group = map.groups.back();
  const auto read = [&](const char* part) {
    return repeated(read_vector(tensors, name + part, {size}), group.columns);
  };
  *group.input_scale = read(".weight");
  group.rearrange = [bias = read(".bias")](FloatLinear& linear) { linear.absorb(bias); };
}

std::vector<float> repeated(std::span<const float> values, size_t size) {
  std::vector<float> out(size);
  for (size_t at = 0; at < size; ++at) out[at] = values[at % values.size()];
  return out;
}

}  // namespace thimble::convert
