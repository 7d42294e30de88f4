#include "runtime/compute/matmul.h"

#include <algorithm>
#include <utility>

namespace thimble {
namespace {

// Up to this many tokens, every thread prepares the input for itself. That is quicker than waiting
// for one to do it, and then fetching it from that one's cache.
constexpr uint32_t kFewTokens = 8;

// The steps in which a thread that is done early can take over another's strips.
constexpr uint32_t kMostPieces = 64;

// A lone thread still takes a few, so that one matrix's results are near when the next combines.
constexpr uint32_t kLonePieces = 8;

uint64_t preparing_bytes(uint32_t columns) {
  return uint64_t{round_up(columns, kUnitColumns)} * sizeof(float);
}

// A lane's workspace for a few tokens: the kernel's own, then an input.
struct FewLayout {
  FewLayout(uint32_t columns, uint32_t tokens, bool floats, bool bounded)
      : scales_offset(
            std::max<uint64_t>(kernels::matmul_workspace_bytes(tokens), preparing_bytes(columns))),
        floats_offset(scales_offset + kArenaAlignment),
        units_offset(floats_offset + (floats ? tokens * preparing_bytes(columns) : 0)),
        starts_offset(units_offset + units(columns, tokens) * sizeof(kernels::InputUnit)),
        bytes(starts_offset + (bounded ? units(columns, tokens) * sizeof(kernels::RunStarts) : 0)) {
  }

  static uint64_t units(uint32_t columns, uint32_t tokens) {
    return uint64_t{tokens} * divide_up(columns, kUnitColumns);
  }

  uint64_t scales_offset, floats_offset, units_offset, starts_offset, bytes;
};

// Where part `index` of `parts` equal parts starts.
constexpr uint32_t cut(uint32_t whole, uint32_t index, uint32_t parts) {
  return static_cast<uint32_t>(uint64_t{whole} * index / parts);
}

struct Part {
  Matrix matrix;
  Rows out;
  Combine combine = Combine::store;
  const float* bias = nullptr;

  // Takes in a part that follows it in both weights and outputs, so that they stream as one.
  bool absorb(const Part& next) {
    const bool follows =
        next.matrix.data == matrix.strip(matrix.strips()) && matrix.rows % kStripRows == 0 &&
        next.out.values == out.values + matrix.rows && next.combine == combine && bias == nullptr &&
        next.bias == nullptr && next.matrix.type == matrix.type &&
        next.matrix.group_columns == matrix.group_columns;
    if (follows) matrix.rows += next.matrix.rows;
    return follows;
  }
};

// The streams in which a lane will read its portion of a matrix.
platform::Prefetch streams_of(const Matrix& matrix, platform::Portion portion) {
  const uint32_t first = portion.first_of(matrix.strips());
  const uint32_t strips = (portion.end_of(matrix.strips()) - first) / kernels::kStreamCount;
  const uint64_t bytes = uint64_t{strips} * matrix.strip_bytes();
  return {matrix.strip(first), kernels::kStreamCount,
          bytes <= UINT32_MAX ? static_cast<uint32_t>(bytes) : 0};
}

}  // namespace

// Holds no reference to the caller's stack, so that a worker gets all of it in one go.
struct Matmul::Job {
  const kernels::KernelSet& kernels;
  Operation operation;
  Rows rows;
  uint32_t tokens;
  InputTransform transform;
  std::array<Part, 3> parts{};
  uint32_t part_count = 0;
  uint32_t most_strips = 0;
  bool takes_integers = false;
  bool takes_floats = false;
  bool bounded = false;
  Matrix next{};  // Probably the next job's first.

  void prepare(const kernels::Input& input, uint32_t first_token, uint32_t token,
               uint8_t* workspace) const {
    kernels.prepare_input(rows[first_token + token], transform, input, token,
                          reinterpret_cast<float*>(workspace));
  }

  // Memory would otherwise stand idle while the input is prepared.
  void fetch_first_weights(platform::Portion portion) const {
    constexpr uint32_t kLines = 16;
    platform::Prefetch first = streams_of(parts[0].matrix, portion);
    first.advance(kLines);
  }

  // The same portion of every matrix, in whole steps of strips.
  void multiply(const kernels::Input& input, uint32_t first_token, platform::Portion portion,
                uint32_t step, uint8_t* workspace) const {
    for (const Part& part : std::span(parts.data(), part_count)) {
      const uint32_t strips = part.matrix.strips();
      const uint32_t steps = divide_up(strips, step);
      const kernels::StripRange range{std::min(strips, portion.first_of(steps) * step),
                                      std::min(strips, portion.end_of(steps) * step)};
      if (range.first == range.end) continue;
      kernels.multiply[static_cast<size_t>(part.matrix.type)](
          part.matrix, range, input,
          {part.out[first_token], part.out.stride, part.combine, part.bias}, workspace);
    }
  }
};

void MatmulLimits::add(const ModelFile& model, uint32_t matrix_index, uint32_t most_tokens) {
  const Matrix matrix = model.matrix(matrix_index);
  tokens = std::max(tokens, most_tokens);
  columns = std::max(columns, matrix.padded_columns());
  if (is_integer(matrix.type)) {
    units = std::max(units, uint64_t{most_tokens} * matrix.units());
  } else {
    floats = std::max(floats, uint64_t{most_tokens} * matrix.columns);
  }
}

Matmul::Matmul(Arena& arena, Engine& engine, const ModelFile& model, const MatmulLimits& limits)
    : engine_(&engine),
      model_(model),
      buffers_{limits.tokens, arena.take<kernels::InputUnit>(Purpose::activations, limits.units),
               arena.take<float>(Purpose::activations, limits.tokens),
               arena.take<float>(Purpose::activations, limits.floats),
               limits.bounded ? arena.take<kernels::RunStarts>(Purpose::activations, limits.units)
                              : nullptr},
      most_units_(static_cast<uint32_t>(limits.units)),
      most_floats_(static_cast<uint32_t>(limits.floats)) {}

Matmul Matmul::beside(Engine& engine, uint32_t first_token) const {
  const size_t first_unit = size_t{most_units_} / buffers_.tokens * first_token;
  Matmul other = *this;
  other.engine_ = &engine;
  other.buffers_.units += first_unit;
  other.buffers_.scales += first_token;
  other.buffers_.floats += size_t{most_floats_} / buffers_.tokens * first_token;
  if (buffers_.run_starts != nullptr) other.buffers_.run_starts += first_unit;
  return other;
}

uint64_t Matmul::workspace_bytes(const MatmulLimits& limits, uint32_t hidden_size) {
  // More lanes than one to every two strips of the residual stream would not be worth their bytes.
  // Somewhat fewer fit when they take panels.
  const uint32_t lanes = std::clamp(hidden_size / (2 * kStripRows), 1U, platform::kMaxThreads);
  const FewLayout few(limits.columns, std::min(kFewTokens, limits.tokens), limits.floats > 0,
                      limits.bounded);
  return std::max({lanes * uint64_t{kernels::strip_workspace_bytes(limits.tokens)},
                   uint64_t{kernels::matmul_workspace_bytes(limits.tokens)},
                   round_up(few.bytes, kArenaAlignment)});
}

uint64_t Matmul::least_lane_bytes(uint32_t tokens) const {
  const uint32_t columns = std::max(most_units_ * kUnitColumns, most_floats_) / buffers_.tokens;
  return std::max<uint64_t>(kernels::matmul_workspace_bytes(tokens), preparing_bytes(columns));
}

uint32_t Matmul::groups_for(uint32_t tokens) const {
  return std::clamp(tokens / kLeastGroupTokens, 1U, engine_->workers->threads());
}

void Matmul::apply(Operation operation, Rows rows, uint32_t tokens,
                   std::initializer_list<Target> targets) {
  const Linear& first = targets.begin()->linear;
  engine_->tap.show({Site::linear_input, rows, tokens, first.input.columns, 0, &first});
  Job job{engine_->kernels, operation, rows, tokens, first.input};
  for (const auto& [linear, out, combine] : targets) {
    const Part part{model_.matrix(linear.matrix), out, combine, linear.bias};
    if (job.part_count == 0 || !job.parts[job.part_count - 1].absorb(part))
      job.parts[job.part_count++] = part;

    job.most_strips = std::max(job.most_strips, part.matrix.strips());
    (is_integer(part.matrix.type) ? job.takes_integers : job.takes_floats) = true;
    if (part.matrix.type == WeightType::int8 && buffers_.run_starts != nullptr) job.bounded = true;
    if (!engine_->profile.enabled) continue;
    engine_->profile[operation].bytes += part.matrix.bytes() * groups_for(tokens);
    engine_->profile[operation].multiply_adds +=
        uint64_t{tokens} * part.matrix.rows * part.matrix.columns;
  }
  // The file has the matrices in the order of use, and every layer fuses the same ones.
  rows_after_[static_cast<size_t>(std::exchange(last_operation_, operation))] =
      job.parts[0].matrix.rows;
  if (const uint32_t next = std::rbegin(targets)->linear.matrix + 1;
      const uint64_t bytes_left = model_.bytes_from(next)) {
    job.next = model_.matrix(next);
    const uint64_t strips_left = bytes_left / job.next.strip_bytes();
    job.next.rows = static_cast<uint32_t>(
        std::min<uint64_t>(rows_after_[static_cast<size_t>(operation)], strips_left * kStripRows));
  }
  tokens <= kFewTokens ? multiply_few(job) : multiply_many(job);
}

void Matmul::multiply_few(const Job& job) {
  const Timed timed(engine_->profile, job.operation);
  const FewLayout layout(job.transform.columns, job.tokens, job.takes_floats, job.bounded);
  const uint32_t lanes = std::min(job.most_strips, engine_->lanes_for(layout.bytes));
  const size_t stride = engine_->lane_stride_bytes(layout.bytes);
  engine_->workers->split(lanes, [job, layout, first = engine_->workspace, stride](
                                     uint32_t lane, platform::Portion portion) {
    fetch(job.transform.scale, job.transform.columns);
    for (uint32_t token = 0; token < job.tokens; ++token)
      touch(job.rows[token], job.transform.columns);
    job.fetch_first_weights(portion);

    uint8_t* workspace = first + lane * stride;
    const kernels::Input input{
        job.tokens,
        job.takes_integers ? reinterpret_cast<kernels::InputUnit*>(workspace + layout.units_offset)
                           : nullptr,
        reinterpret_cast<float*>(workspace + layout.scales_offset),
        job.takes_floats ? reinterpret_cast<float*>(workspace + layout.floats_offset) : nullptr,
        job.bounded ? reinterpret_cast<kernels::RunStarts*>(workspace + layout.starts_offset)
                    : nullptr};
    for (uint32_t token = 0; token < job.tokens; ++token) job.prepare(input, 0, token, workspace);
    job.multiply(input, 0, portion, 1, workspace);
    return streams_of(job.next, portion);
  });
}

void Matmul::multiply_many(const Job& job) {
  const uint32_t groups = groups_for(job.tokens);
  const auto first_token = [&](uint32_t group) { return cut(job.tokens, group, groups); };
  const auto input_of = [&](uint32_t group) {
    const size_t first = first_token(group);
    // A group keeps to one part of the buffer whatever the columns, so no line changes cores.
    const auto first_unit = static_cast<size_t>(uint64_t{most_units_} * first / job.tokens);
    return kernels::Input{
        first_token(group + 1) - first_token(group),
        job.takes_integers ? buffers_.units + first_unit : nullptr, buffers_.scales + first,
        job.takes_floats ? buffers_.floats + first * job.transform.columns : nullptr,
        job.bounded ? buffers_.run_starts + first_unit : nullptr};
  };
  {
    const Timed timed(engine_->profile, Operation::prepare);
    const uint32_t slices = divide_up(engine_->workers->threads(), groups);
    engine_->share(groups * slices, preparing_bytes(job.transform.columns),
                   [&](uint32_t item, uint8_t* workspace) {
                     const kernels::Input input = input_of(item / slices);
                     const uint32_t first = first_token(item / slices);
                     const uint32_t end = cut(input.tokens, item % slices + 1, slices);
                     for (uint32_t token = cut(input.tokens, item % slices, slices); token < end;
                          ++token) {
                       if (token + 1 < end)
                         fetch(job.rows[first + token + 1], job.transform.columns);
                       job.prepare(input, first, token, workspace);
                     }
                   });
  }
  const Timed timed(engine_->profile, job.operation);
  const uint32_t group_tokens = divide_up(job.tokens, groups);
  const uint32_t step = group_tokens < kernels::kLeastPanelTokens ? 1 : kernels::kMostPanelStrips;
  const uint32_t pieces = std::min(divide_up(job.most_strips, step),
                                   engine_->workers->threads() > 1 ? kMostPieces : kLonePieces);
  const uint32_t lane_bytes = kernels::matmul_workspace_bytes(group_tokens);
  engine_->share(groups * pieces, lane_bytes, [&](uint32_t item, uint8_t* workspace) {
    constexpr uint32_t kWhole = platform::Portion::kWhole;
    job.multiply(input_of(item / pieces), first_token(item / pieces),
                 {cut(kWhole, item % pieces, pieces), cut(kWhole, item % pieces + 1, pieces)}, step,
                 workspace);
  });
}

void Matmul::add_to_outputs(const Linear& linear, const float* row,
                            std::span<const uint32_t> outputs, float* out) {
  const Matrix matrix = model_.matrix(linear.matrix);
  const kernels::Input input{1, buffers_.units, buffers_.scales};
  engine_->kernels.prepare_input(row, linear.input, input, 0,
                                 reinterpret_cast<float*>(engine_->workspace));

  const uint64_t lane_bytes = kernels::matmul_workspace_bytes(1);
  const uint32_t lanes = engine_->lanes_for(lane_bytes);
  engine_->share(lanes, lane_bytes, [&](uint32_t lane, uint8_t* workspace) {
    for (size_t i = lane; i < outputs.size(); i += lanes) {
      // A strip is the least that a kernel computes.
      Matrix strip = matrix;
      strip.data = matrix.strip(outputs[i] / kStripRows);
      strip.rows = kStripRows;
      touch(strip.data, strip.strip_bytes());
      std::array<float, kStripRows> results{};
      engine_->kernels.multiply[static_cast<size_t>(matrix.type)](strip, {0, 1}, input,
                                                                  {results.data()}, workspace);
      out[outputs[i]] += results[outputs[i] % kStripRows];
    }
  });
}

}  // namespace thimble
