#include "tools/convert/encode.h"

#include <algorithm>
#include <cmath>

#include "format/model_file.h"
#include "tools/convert/failure.h"
#include "tools/convert/parallel.h"
#include "tools/convert/quantize.h"
#include "tools/convert/strip.h"

namespace thimble::convert {
namespace {

// Splits each channel's size evenly between the input and the weights.
std::vector<float> channel_scales(const std::vector<FloatMatrix>& matrices, bool head) {
  std::vector<double> squares(matrices.front().columns, 1e-20);
  for (const FloatMatrix& matrix : matrices) {
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      for (uint32_t column = 0; column < matrix.columns; ++column) {
        squares[column] += double{matrix[row][column]} * matrix[row][column];
      }
    }
  }
  std::vector<double> sorted = squares;
  std::ranges::sort(sorted);
  std::vector<float> scales;
  for (const double square : squares) {
    const double scale = std::sqrt(std::sqrt(sorted[sorted.size() / 2] / square));
    scales.push_back(static_cast<float>(std::clamp(head ? std::sqrt(scale) : scale, 0.01, 100.0)));
  }
  return scales;
}

std::vector<float> divided(std::vector<float> values, const std::vector<float>& scales) {
  std::ranges::transform(values, scales, values.begin(), std::divides());
  return values;
}

}  // namespace

void Encoder::encode_stage(uint32_t layer, StageIndex stage) {
  const Stage source = checkpoint_.layer_stages(layer)[stage];
  draft_.gain(layer, stage) = divided(checkpoint_.read_norm(source), encode(source, false));
}

void Encoder::encode_embedding_and_head() {
  const Stage head = checkpoint_.head_stage();
  const Stage embedding = checkpoint_.embedding_stage();
  const std::vector<float> scales = encode(head, true);
  draft_.model.decoder->head_gain = divided(checkpoint_.read_norm(head), scales);
  draft_.model.decoder->embedding_gain =
      divided(checkpoint_.read_norm(embedding),
              checkpoint_.config().tied ? scales : encode(embedding, true));
}

std::vector<float> Encoder::encode(const Stage& stage, bool head) {
  std::vector<FloatMatrix> sources;
  bool any_integer = false;
  for (const SourceMatrix& source : stage.matrices) {
    sources.push_back(checkpoint_.read(source.name));
    any_integer = any_integer || is_integer(draft_.matrix(draft_.find(source.name)).type);
  }
  std::vector<float> scales(stage.columns, 1);
  if (any_integer) scales = channel_scales(sources, head);
  for (size_t member = 0; member < sources.size(); ++member) {
    store(draft_.find(stage.matrices[member].name), sources[member], scales);
  }
  return scales;
}

void Encoder::store(uint32_t index, const FloatMatrix& weights, const std::vector<float>& scales) {
  const schema::MatrixT& entry = *draft_.model.matrices[index];
  const Matrix matrix = draft_.matrix(index);
  parallel_for(threads_, matrix.strips(), [&](uint32_t strip) {
    const auto out = [&](uint32_t target) {
      return draft_.matrix_data(target) + size_t{strip} * matrix.strip_bytes();
    };
    Strip values = gather_strip(weights, strip, matrix.padded_columns());
    for (uint32_t column = 0; column < matrix.columns; ++column) values[column] *= scales[column];
    if (!is_integer(matrix.type)) {
      if (!pack_floats(values, matrix.type, out(index))) {
        fail("{} has a weight too large for fp16; give it another type with --tensor", entry.name);
      }
      return;
    }

    hadamard(values);
    pack_integers(quantize(values, matrix), matrix, out(index));
    if (entry.remainder != kNoRemainder) {
      const Strip kept = unpack_integers(matrix, strip);
      for (size_t column = 0; column < values.size(); ++column) values[column] -= kept[column];
      pack_integers(quantize(values, matrix), matrix, out(entry.remainder));
    }
  });
}

}  // namespace thimble::convert
