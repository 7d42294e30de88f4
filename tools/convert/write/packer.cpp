#include "tools/convert/write/packer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/parallel.h"
#include "tools/convert/quantize/quantize.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::convert {
namespace {

// How evenly a linear layer treats its input's channels.
struct Tuning {
  int scale_roots;  // A smoothing scale is this many square roots of a ratio of mean squares.
  float damping;
  float input_floor = 0;  // For the scales, each input gains this share of the mean square of all.
};

Tuning tuning_of(Role role) {
  if (role == Role::decoder_layer) return {.scale_roots = 2, .damping = 0.05F};
  // A tied head is also read row by row, where every channel counts the same.
  if (is_token_table(role)) return {.scale_roots = 3, .damping = 0.1F};
  // A few pictures are a narrow sample of what a camera sees, so they are trusted less than text.
  // Above all, a channel that answers only to faces, say, is silent on them. Scaled up to match the
  // others, it would swamp them in a photograph.
  return {.scale_roots = 2, .damping = 0.1F, .input_floor = 0.25F};
}

// A channel that is dead, on either side, must not get a scale without bound.
constexpr double kLargestRatio = 1e6;
constexpr double kLeastSquare = 1e-30;

void add_squares(const FloatMatrix& weights, std::vector<double>& column_sums) {
  for (uint32_t row = 0; row < weights.rows; ++row) {
    for (uint32_t column = 0; column < weights.columns; ++column)
      column_sums[column] += double{weights[row][column]} * weights[row][column];
  }
}

// Splits each channel's size between the input and the weights, so that neither has outliers, as
// SmoothQuant does. Without statistics, all inputs count as the same size.
std::vector<float> smoothing_scales(const std::vector<double>& weight_squares,
                                    const InputStatistics* input, const Tuning& tuning) {
  const auto columns = static_cast<uint32_t>(weight_squares.size());
  double least_input = kLeastSquare;
  for (uint32_t column = 0; input != nullptr && column < columns; ++column) {
    least_input += double{tuning.input_floor} * input->square(column) / columns;
  }
  std::vector<double> ratios(columns);
  for (uint32_t column = 0; column < columns; ++column) {
    const double input_square = input != nullptr ? input->square(column) + least_input : 1;
    ratios[column] = input_square / weight_squares[column];
  }
  std::vector<double> sorted = ratios;
  std::ranges::sort(sorted);

  std::vector<float> scales;
  for (const double ratio : ratios) {
    double scale = std::clamp(ratio / sorted[columns / 2], 1 / kLargestRatio, kLargestRatio);
    for (int root = 0; root < tuning.scale_roots; ++root) scale = std::sqrt(scale);
    scales.push_back(static_cast<float>(scale));
  }
  return scales;
}

// The first row starts a strip.
void store_rows(ModelBuilder& builder, uint32_t index, uint32_t first_row,
                const FloatMatrix& weights, const std::vector<float>& scales,
                const Schedule& schedule, uint32_t threads) {
  const schema::MatrixT& entry = *builder.model.matrices[index];
  const Matrix matrix = builder.matrix(index);
  const int32_t residual = std::max(entry.residual, entry.common_residual);
  parallel_for(threads, divide_up(weights.rows, kStripRows), [&](uint32_t part) {
    const uint32_t strip = first_row / kStripRows + part;
    const auto out = [&](uint32_t target) {
      return builder.matrix_data(target) + size_t{strip} * matrix.strip_bytes();
    };
    Strip values = gather_strip(weights, part, matrix.padded_columns());
    for (uint32_t column = 0; column < matrix.columns; ++column) values[column] *= scales[column];
    if (!is_integer(matrix.type)) {
      if (!pack_floats(values, matrix.type, out(index))) {
        fail("{} has a weight too large for fp16; give it another type with --tensor", entry.name);
      }
      return;
    }

    hadamard(values);
    pack_integers(quantize(values, matrix, schedule), matrix, out(index));
    if (residual != kNoResidual && strip < builder.matrix(residual).strips()) {
      const Strip kept = unpack_integers(matrix, strip);
      for (size_t column = 0; column < values.size(); ++column) values[column] -= kept[column];
      pack_integers(quantize(values, matrix, plain_schedule(matrix)), matrix, out(residual));
    }
  });
}

// An offset that all inputs share would use up much of their INT8 range, so the biases take it.
void centre_input(const LinearGroup& group, const InputStatistics& input,
                  std::vector<FloatLinear>& linears) {
  std::vector<float>& offset = *group.input_offset;
  std::ranges::transform(offset, input.means(), offset.begin(), std::minus());
  for (FloatLinear& linear : linears) linear.absorb(input.means());
  if (group.after_centring) group.after_centring(linears, input);
}

uint64_t values_of_group(const LinearGroup& group) {
  uint64_t rows = 0;
  for (const SourceMatrix& matrix : group.matrices) rows += matrix.rows;
  return rows * group.columns;
}

}  // namespace

void Packer::pack(const LinearGroup& group, const InputStatistics* input, Rounding rounding) {
  // A table is read piece by piece, and twice. As floats, the largest would take 9 GiB.
  const bool in_pieces = is_token_table(group.role);
  std::vector<FloatLinear> linears = in_pieces ? std::vector<FloatLinear>() : group.read(tensors);
  const auto for_each_run = [&](size_t at, const auto& visit) {
    in_pieces ? for_each_piece(tensors, group.name(), visit) : visit(0, linears[at].weights);
  };
  if (input != nullptr && group.input_offset != nullptr) centre_input(group, *input, linears);
  const Tuning tuning = tuning_of(group.role);
  std::vector<float> scales(group.columns, 1);
  if (builder.has_integers({&group})) {
    std::vector<double> squares(group.columns, kLeastSquare);
    for (size_t at = 0; at < group.matrices.size(); ++at)
      for_each_run(
          at, [&](uint32_t /*first*/, const FloatMatrix& rows) { add_squares(rows, squares); });
    scales = smoothing_scales(squares, input, tuning);
  }
  for (std::vector<float>* table : {group.input_scale, group.input_offset, group.tied_scale}) {
    if (table != nullptr) std::ranges::transform(*table, scales, table->begin(), std::divides());
  }

  const bool gptq = rounding == Rounding::gptq && input != nullptr && input->has_hessian();
  std::map<uint32_t, Schedule> schedules;  // By block size, which a group's matrices mostly share.
  for (size_t at = 0; at < group.matrices.size(); ++at) {
    const SourceMatrix& source = group.matrices[at];
    const Matrix shape = builder.matrix(*source.index);
    Schedule& schedule = schedules[block_columns(shape)];
    if (is_integer(shape.type) && schedule.empty()) {
      schedule = gptq ? calibrated_schedule(shape, input->hessian(scales), tuning.damping, threads)
                      : plain_schedule(shape);
    }
    for_each_run(at, [&](uint32_t first_row, const FloatMatrix& rows) {
      store_rows(builder, *source.index, first_row, rows, scales, schedule, threads);
      count_packed(rows.values.size());
    });
    if (source.bias != nullptr) *source.bias = std::move(linears[at].bias);
  }
}

void Packer::count_packed(uint64_t values) {
  if (progress == nullptr) return;
  uint64_t all_values = 0;
  for (const LinearGroup& each : builder.groups) all_values += values_of_group(each);
  progress->update(task, packed_values += values, all_values);
}

}  // namespace thimble::convert
