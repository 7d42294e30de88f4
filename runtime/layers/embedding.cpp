#include "runtime/layers/embedding.h"

#include <algorithm>

#include "format/llama_only.h"
#include "format/model_tables.h"
#include "runtime/compute/paged_tables.h"

namespace thimble {
namespace {

void add_float_row(const Matrix& matrix, const uint8_t* strip, uint32_t lane, float* out) {
  for (size_t column = 0; column < matrix.columns; ++column) {
    const size_t index = column * kStripRows + lane;
    out[column] +=
        matrix.type == WeightType::fp32
            ? reinterpret_cast<const float*>(strip)[index]
            : kernels::half_to_float(reinterpret_cast<const kernels::Half*>(strip)[index]);
  }
}

void add_integer_row(const Matrix& matrix, const uint8_t* strip, uint32_t lane, float* out) {
  const float row_scale = reinterpret_cast<const float*>(strip)[lane];
  for (uint32_t first = 0; first < matrix.padded_columns(); first += 4) {
    const uint8_t* bytes = strip + matrix.code_offset(lane, first);
    if (matrix.type == WeightType::int8) {
      for (uint32_t i = 0; i < 4; ++i) {
        out[first + i] += row_scale * static_cast<float>(static_cast<int8_t>(bytes[i]));
      }
      continue;
    }
    const uint8_t* group = strip + matrix.group_offset(first / matrix.group_columns);
    for (uint32_t i = 0; i < 4; ++i) {
      const int32_t code = bytes[i] >> Matrix::nibble_shift(first) & 15;
      const int32_t sixteenths = group[lane] * (code * kZeroPointSteps - group[kStripRows + lane]);
      out[first + i] += row_scale * (1.0F / kZeroPointSteps) * static_cast<float>(sixteenths);
    }
  }
}

}  // namespace

void add_row(const Matrix& matrix, uint32_t row, float* out) {
  const auto add = is_integer(matrix.type) ? add_integer_row : add_float_row;
  add(matrix, matrix.strip(row / kStripRows), row % kStripRows, out);
}

Status check_tokens(const ModelFile& model, std::span<const uint32_t> tokens) {
  const uint32_t vocabulary = model.decoder().vocabulary();
  for (const uint32_t token : tokens) {
    if (token < vocabulary) continue;
    return {Code::invalid_argument, "a token id is past the end of the vocabulary", token,
            vocabulary};
  }
  return {};
}

void read_row(const ModelFile& model, const Engine& engine, EmbeddingTable table, uint32_t row,
              float* out) {
  const schema::Matrix& entry = *model.model().matrices()->Get(table.matrix);
  const MatrixShape matrix = shape_of(entry);
  std::fill_n(out, matrix.padded_columns(), 0.0F);
  if (!kLlamaOnly && engine.tables != nullptr && !model.has_at_hand(table.matrix)) {
    engine.tables->use_strip(table.matrix, row,
                             [&](const Matrix& strip) { add_row(strip, row % kStripRows, out); });
  } else {
    add_row(model.matrix(table.matrix), row, out);
  }
  for (const int32_t residual : {entry.residual(), entry.common_residual()}) {
    if (residual != kNoResidual && row < model.matrix(residual).rows)
      add_row(model.matrix(residual), row, out);
  }
  if (is_integer(matrix.type)) engine.kernels.hadamard(out, matrix.padded_columns());
  engine.kernels.rescale(out, matrix.columns, 1, table.scale);
}

}  // namespace thimble
