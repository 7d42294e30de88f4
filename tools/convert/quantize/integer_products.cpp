#include "tools/convert/quantize/integer_products.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "tools/convert/base/parallel.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

// Enough to repay the unpacking of the weights, and whole panels of strips.
constexpr uint32_t kBatchRows = 96;

// Some rows as a matmul's input.
class RoundedRows {
 public:
  RoundedRows(const InputTransform& transform, uint32_t count)
      : transform_(transform),
        units_(size_t{count} * divide_up(transform.columns, kUnitColumns)),
        scales_(count),
        workspace_(round_up(transform.columns, kUnitColumns)) {}

  kernels::Input round(const FloatMatrix& rows, uint32_t first) {
    const kernels::Input input = {static_cast<uint32_t>(scales_.size()), units_.data(),
                                  scales_.data()};
    for (uint32_t at = 0; at < input.tokens; ++at) {
      fastest_kernels().prepare_input(rows[first + at].data(), transform_, input, at,
                                      workspace_.data());
    }
    return input;
  }

 private:
  InputTransform transform_;
  AlignedVector<kernels::InputUnit> units_;
  std::vector<float> scales_;
  AlignedVector<float> workspace_;
};

void add_batch(const Matrix& matrix, uint32_t first_strip, const InputTransform& transform,
               const FloatMatrix& inputs, uint32_t first, FloatMatrix& out) {
  const uint32_t count = std::min(kBatchRows, out.rows - first);
  RoundedRows rounded(transform, count);
  Bytes workspace(kernels::matmul_workspace_bytes(count));
  fastest_kernels().multiply[static_cast<size_t>(matrix.type)](
      matrix, {first_strip, matrix.strips()}, rounded.round(inputs, first),
      {out[first].data(), out.columns, kernels::Combine::add}, workspace.data());
}

}  // namespace

void pack_as_inputs(const FloatMatrix& rows, std::span<const float> scales, uint8_t* out,
                    uint32_t threads) {
  const MatrixShape shape = {WeightType::int8, rows.rows, rows.columns};
  parallel_for(threads, shape.strips(), [&](uint32_t strip) {
    uint8_t* data = out + size_t{strip} * shape.strip_bytes();
    RoundedRows rounded({rows.columns, scales.data()}, 1);  // A lone token's codes are in order.
    for (uint32_t lane = 0; lane < std::min(kStripRows, rows.rows - strip * kStripRows); ++lane) {
      const kernels::Input row = rounded.round(rows, strip * kStripRows + lane);
      std::memcpy(data + lane * sizeof(float), row.scales, sizeof(float));
      uint8_t* tile = data + shape.code_offset(lane, 0);
      for (const kernels::InputUnit& unit : std::span(row.units, shape.units())) {
        for (uint32_t column = 0; column < kUnitColumns; column += 4, tile += kTileBytes)
          std::memcpy(tile, &unit.codes[column], 4);
      }
    }
  });
}

void add_channel_products(const FloatMatrix& channels, FloatMatrix& sums, uint32_t threads) {
  const std::vector<float> ones(channels.columns, 1);
  const MatrixShape shape = {WeightType::int8, channels.rows, channels.columns};
  Bytes strips(addressable(shape.bytes()));
  pack_as_inputs(channels, ones, strips.data(), threads);
  parallel_for(threads, divide_up(sums.rows, kBatchRows), [&](uint32_t batch) {
    const uint32_t first = batch * kBatchRows;
    add_batch({shape, strips.data()}, first / kStripRows, {channels.columns, ones.data()}, channels,
              first, sums);
  });
}

void add_linear(const Matrix& matrix, const InputTransform& transform, const FloatMatrix& inputs,
                FloatMatrix& out, uint32_t threads) {
  parallel_for(threads, divide_up(out.rows, kBatchRows), [&](uint32_t batch) {
    add_batch(matrix, 0, transform, inputs, batch * kBatchRows, out);
  });
}

}  // namespace thimble::convert
