#include "tools/convert/write/packer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/parallel.h"
#include "tools/convert/quantize/integer_products.h"
#include "tools/convert/quantize/quantize.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::convert {
namespace {

// How evenly a linear layer treats its input's channels.
struct Tuning {
  int scale_roots;  // A smoothing scale is this many square roots of a ratio of mean squares.
  float damping;
  float input_floor = 0;  // For the scales, each input gains this share of the mean square of all.
  bool tempers_input = false;  // The input's mean square gets one more root than the weights'.
};

// A Hessian from few tokens is mostly chance off its diagonal, so it is trusted less.
float text_damping(const InputStatistics* input) {
  constexpr double kLeast = 0.02, kPerColumnPerToken = 1.2, kMost = 4;
  if (input == nullptr) return 0;
  return static_cast<float>(
      std::min(kMost, kLeast + kPerColumnPerToken * input->columns_per_token()));
}

Tuning tuning_of(Role role, const InputStatistics* input, bool int4_by_gptq) {
  // GPTQ cancels much of what a loud channel adds, so the weights need take on less of its size.
  if (role == Role::decoder_layer)
    return {.scale_roots = 2, .damping = text_damping(input), .tempers_input = int4_by_gptq};
  // A tied head is also read row by row, where every channel counts the same.
  if (is_token_table(role)) return {.scale_roots = 3, .damping = text_damping(input)};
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
    ratios[column] =
        (tuning.tempers_input ? std::sqrt(input_square) : input_square) / weight_squares[column];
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

void store_integers(ModelBuilder& builder, uint32_t index, uint32_t first_strip,
                    std::span<const Strip> strips, const Schedule& schedule) {
  const Matrix matrix = builder.matrix(index);
  uint8_t* out = builder.matrix_data(index) + size_t{first_strip} * matrix.strip_bytes();
  for (const QuantizedStrip& strip : quantize(strips, matrix, schedule)) {
    pack_integers(strip, matrix, out);
    out += matrix.strip_bytes();
  }
}

// Stores what rounding lost, for as many of the strips as the matrix's residual covers.
void store_residual(ModelBuilder& builder, uint32_t index, uint32_t first_strip,
                    std::vector<Strip> strips, const Schedule& schedule) {
  const schema::MatrixT& entry = *builder.model.matrices[index];
  const int32_t residual = std::max(entry.residual, entry.common_residual);
  if (residual == kNoResidual || first_strip >= builder.matrix(residual).strips()) return;
  strips.resize(std::min<size_t>(strips.size(), builder.matrix(residual).strips() - first_strip));
  for (uint32_t at = 0; at < strips.size(); ++at) {
    const Strip kept = unpack_integers(builder.matrix(index), first_strip + at);
    for (size_t column = 0; column < kept.size(); ++column) strips[at][column] -= kept[column];
  }
  store_integers(builder, residual, first_strip, strips, schedule);
}

// The first row starts a strip.
void store_rows(ModelBuilder& builder, uint32_t index, uint32_t first_row,
                const FloatMatrix& weights, const std::vector<float>& scales,
                const Schedule& schedule, uint32_t threads) {
  const Matrix matrix = builder.matrix(index);
  const uint32_t all_strips = divide_up(weights.rows, kStripRows);
  const Schedule plain = is_integer(matrix.type) ? plain_schedule(matrix) : Schedule();
  parallel_for(threads, divide_up(all_strips, kPanelStrips), [&](uint32_t panel) {
    const uint32_t first = panel * kPanelStrips;
    std::vector<Strip> strips;
    for (uint32_t part = first; part < std::min(all_strips, first + kPanelStrips); ++part) {
      Strip values = gather_strip(weights, part, matrix.padded_columns());
      for (uint32_t column = 0; column < matrix.columns; ++column) values[column] *= scales[column];
      if (is_integer(matrix.type)) {
        hadamard(strips.emplace_back(std::move(values)));
        continue;
      }
      const size_t offset = size_t{first_row / kStripRows + part} * matrix.strip_bytes();
      if (!pack_floats(values, matrix.type, builder.matrix_data(index) + offset)) {
        fail("{} has a weight too large for fp16; give it another type with --tensor",
             builder.model.matrices[index]->name);
      }
    }
    if (strips.empty()) return;
    store_integers(builder, index, first_row / kStripRows + first, strips, schedule);
    store_residual(builder, index, first_row / kStripRows + first, std::move(strips), plain);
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

}  // namespace

void Packer::pack(const LinearGroup& group, const InputStatistics* input, Rounding rounding) {
  // A table is read piece by piece, and twice. As floats, the largest would take 9 GiB.
  const bool in_pieces = is_token_table(group.role);
  std::vector<FloatLinear> linears = in_pieces ? std::vector<FloatLinear>() : group.read(tensors);
  const auto for_each_run = [&](size_t at, const auto& visit) {
    in_pieces ? for_each_piece(tensors, group.name(), visit) : visit(0, linears[at].weights);
  };
  if (input != nullptr && group.input_offset != nullptr) centre_input(group, *input, linears);
  if (input != nullptr && !in_pieces) input->correct(linears.front().weights, threads);
  const bool gptq = rounding == Rounding::gptq && input != nullptr && input->has_hessian();
  const Tuning tuning =
      tuning_of(group.role, input, gptq && builder.has_type({&group}, {WeightType::int4}));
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
      if (rounding == Rounding::as_inputs && shape.type == WeightType::int8) {
        const size_t offset = size_t{first_row / kStripRows} * shape.strip_bytes();
        pack_as_inputs(rows, scales, builder.matrix_data(*source.index) + offset, threads);
      } else {
        store_rows(builder, *source.index, first_row, rows, scales, schedule, threads);
      }
      count_packed(rows.values.size());
    });
    if (source.bias != nullptr) *source.bias = std::move(linears[at].bias);
  }
}

void Packer::count_packed(uint64_t values) {
  if (progress == nullptr) return;
  uint64_t all_values = 0;
  for (const LinearGroup& each : builder.groups) all_values += each.values();
  progress->update(stage, packed_values += values, all_values);
}

}  // namespace thimble::convert
