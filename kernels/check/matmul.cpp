#include <algorithm>

#include "format/checksum.h"
#include "kernels/check/trial.h"

namespace thimble::kernels::check {
namespace {

struct Format {
  const char* kernel;
  WeightType type;
  uint32_t group_columns;
};
constexpr std::array<Format, 6> kFormats = {{{"multiply_fp32", WeightType::fp32, 0},
                                             {"multiply_fp16", WeightType::fp16, 0},
                                             {"multiply_int8", WeightType::int8, 0},
                                             {"multiply_int4", WeightType::int4, 32},
                                             {"multiply_int4", WeightType::int4, 64},
                                             {"multiply_int4", WeightType::int4, 128}}};

constexpr std::array kCombines = {Combine::store,   Combine::add,      Combine::swiglu,
                                  Combine::gelu,    Combine::erf_gelu, Combine::geglu,
                                  Combine::multiply};

// Enough for every set to unpack its weights, and to be left with a part of a tile.
constexpr uint32_t kManyTokens = 19;
static_assert(kManyTokens < kLeastPanelTokens);
constexpr uint32_t kManyFloatTokens = 11;
constexpr uint32_t kMostTileTokens = 8;

// Whether integers are random, or all at one end of their range.
enum class Fill : uint8_t { random, least, most };

// Which int4 groups are narrow, so that their panels may be widened to bytes.
enum class Groups : uint8_t { any, narrow, all_but_last };

struct Case {
  uint32_t rows = kStripRows;
  uint32_t columns = 0;
  uint32_t tokens = 0;
  Combine combine = Combine::store;
  uint32_t first_strip = 0;
  Pattern floats = Pattern::noise;
  Fill weights = Fill::random;
  Fill zero_points = Fill::random;
  Fill activations = Fill::random;
  Groups groups = Groups::any;
  uint32_t wide_row = 0;                // Of the last group, with all_but_last.
  std::array<uint8_t, 2> wide_group{};  // Its sub-scale and zero point.
  bool biased = false;
  bool bounded = false;  // Then the activations come from the floats.
};

int32_t draw(Trial& trial, Fill fill, int32_t least, int32_t most) {
  if (fill != Fill::random) return fill == Fill::least ? least : most;
  return least + static_cast<int32_t>((trial.random() >> 16U) * (most - least + 1) >> 16U);
}

void fill_bytes(Trial& trial, uint8_t* out, uint32_t count, Fill fill, int32_t least,
                int32_t most) {
  for (uint32_t i = 0; i < count; ++i)
    out[i] = static_cast<uint8_t>(draw(trial, fill, least, most));
}

// The widest narrow groups have levels at the very ends of a byte.
void fill_narrow_group(Trial& trial, const Case& test, uint8_t* group) {
  fill_bytes(trial, group, kStripRows, Fill::random, 1, kMaxNarrowSubScale);
  for (uint32_t row = 0; row < kStripRows; ++row) {
    const int32_t least = 15 * kZeroPointSteps - kMostNarrowLevel * kZeroPointSteps / group[row];
    const int32_t most = -kLeastNarrowLevel * kZeroPointSteps / group[row];
    const int32_t first = std::clamp(least, 0, most);
    fill_bytes(trial, group + kStripRows + row, 1, test.zero_points, first, std::min(255, most));
  }
}

void fill_strip(Trial& trial, const MatrixShape& shape, const Case& test, uint8_t* strip) {
  const uint32_t weights = shape.columns * kStripRows;
  if (shape.type == WeightType::fp32) {
    trial.fill(reinterpret_cast<float*>(strip), weights, test.floats);
    return;
  }
  if (shape.type == WeightType::fp16) {
    std::generate_n(reinterpret_cast<Half*>(strip), weights, [&] {
      const auto bits = static_cast<Half>(trial.random());
      return (bits & 0x7C00U) == 0x7C00U ? static_cast<Half>(bits & 0x83FFU) : bits;  // Finite.
    });
    return;
  }
  trial.fill(reinterpret_cast<float*>(strip), kStripRows, test.floats);
  const int32_t least = shape.type == WeightType::int4 ? 0 : -127;
  const int32_t most = shape.type == WeightType::int4 ? 255 : 127;
  fill_bytes(trial, strip + kRowScalesBytes, shape.strip_bytes() - kRowScalesBytes, test.weights,
             least, most);
  for (uint32_t index = 0; index < shape.groups(); ++index) {
    uint8_t* group = strip + shape.group_offset(index);
    if (test.groups != Groups::any) {
      fill_narrow_group(trial, test, group);
      continue;
    }
    const Fill sub_scales = test.weights == Fill::random ? Fill::random : Fill::most;
    fill_bytes(trial, group, kStripRows, sub_scales, 0, kMaxSubScale);
    fill_bytes(trial, group + kStripRows, kStripRows, test.zero_points, 0, 255);
  }
}

// A case's input. A set may order the integers as it likes, so each prepares them for itself.
class CaseInput {
 public:
  CaseInput(Trial& trial, const MatrixShape& shape, const Case& test) : input_{test.tokens} {
    if (!is_integer(shape.type)) {
      input_.floats = trial.floats(test.tokens * shape.columns, test.floats);
      return;
    }
    const uint32_t columns = shape.padded_columns();
    const uint32_t units = test.tokens * shape.units();
    transform_ = {columns, trial.floats(columns, Pattern::ones)};
    input_.scales = trial.take<float>(test.tokens);
    input_.units = trial.take<InputUnit>(units);
    if (test.bounded) input_.run_starts = trial.take<RunStarts>(units);
    unit_bytes_ = units * sizeof(InputUnit);
    units_changed_ = trial.take<uint8_t>(1);
    workspace_ = trial.take<float>(columns, kTileBytes);
    rows_ = trial.take<float>(test.tokens * columns);
    for (uint32_t token = 0; token < test.tokens; ++token)
      fill_row(trial, test, rows_ + token * columns);
  }

  // Calls use(input), and then clears what depends on the set.
  void lend(const KernelSet& set, const auto& use) const {
    if (input_.units == nullptr) return use(input_);
    const uint32_t columns = transform_.columns;
    for (uint32_t token = 0; token < input_.tokens; ++token)
      set.prepare_input(rows_ + token * columns, transform_, input_, token, workspace_);
    const uint64_t before = checksum(input_.units, unit_bytes_);
    use(input_);
    *units_changed_ = checksum(input_.units, unit_bytes_) != before;
    std::memset(input_.units, 0, unit_bytes_);
    std::memset(workspace_, 0, columns * sizeof(float));
  }

 private:
  // Undoing the transform first puts the pattern itself into the codes.
  void fill_row(Trial& trial, const Case& test, float* row) const {
    if (test.bounded) {
      trial.fill(row, transform_.columns, test.floats);
    } else {
      const auto step = static_cast<float>(trial.random() % 255 + 1) / 256;
      for (float& value : std::span(row, transform_.columns))
        value = step * static_cast<float>(draw(trial, test.activations, -127, 127));
    }
    scalar_set().hadamard(row, transform_.columns);
  }

  Input input_;
  InputTransform transform_;
  float* rows_ = nullptr;
  float* workspace_ = nullptr;
  size_t unit_bytes_ = 0;
  uint8_t* units_changed_ = nullptr;
};

void check_matmul(Trial& trial, const Format& format, const Case& test) {
  trial.clear();
  const MatrixShape shape{format.type, test.rows, test.columns, format.group_columns};
  auto* data = trial.take<uint8_t>(shape.strips() * shape.strip_bytes(), kTileBytes);
  for (uint32_t strip = 0; strip < shape.strips(); ++strip) {
    fill_strip(trial, shape, test, data + strip * shape.strip_bytes());
  }
  if (test.groups == Groups::all_but_last) {
    uint8_t* last_strip = data + (shape.strips() - 1) * shape.strip_bytes();
    uint8_t* last = last_strip + shape.group_offset(shape.groups() - 1) + test.wide_row;
    last[0] = test.wide_group[0];
    last[kStripRows] = test.wide_group[1];
  }
  const CaseInput case_input(trial, shape, test);
  const size_t stride = test.rows + 3;
  Output output{trial.floats(test.tokens * stride, test.floats), stride, test.combine};
  if (test.biased) output.bias = trial.floats(test.rows, test.floats);
  const uint32_t workspace_bytes = matmul_workspace_bytes(test.tokens);
  auto* workspace = trial.take<uint8_t>(workspace_bytes, kTileBytes);
  trial.compare(format.kernel, [&](const KernelSet& set) {
    case_input.lend(set, [&](const Input& input) {
      set.multiply[static_cast<size_t>(format.type)](
          {shape, data}, {test.first_strip, shape.strips()}, input, output, workspace);
    });
    std::memset(workspace, 0, workspace_bytes);
  });
}

void check_sizes(Trial& trial, const Format& format) {
  for (uint32_t tokens = 1; tokens <= 25; ++tokens) {
    check_matmul(trial, format,
                 {.rows = 17,
                  .columns = 100,
                  .tokens = tokens,
                  .combine = cycle(kCombines, tokens),
                  .biased = tokens % 3 == 0,
                  .bounded = tokens % 2 == 0});
  }
  for (const uint32_t rows : {1, 3, 8, 15, 16, 17, 32, 47, 95}) {
    for (const Combine combine : kCombines) {
      check_matmul(trial, format,
                   {rows, 64, combine == Combine::add ? 2U : 1U, combine, rows > 32 ? 1U : 0U});
    }
  }
  for (const uint32_t columns : {1, 63, 64, 65, 192, 448, 512, 513, 1025}) {
    for (const uint32_t tokens : {1U, is_integer(format.type) ? kManyTokens : kManyFloatTokens}) {
      // One token takes two strips at once.
      const uint32_t strips = tokens == 1 || columns < kSpanColumns ? 2 : 1;
      check_matmul(trial, format, {strips * kStripRows, columns, tokens});
    }
  }
}

// Panels: whole and cut short, with every tile of tokens, and over one span or several.
void check_panels(Trial& trial, const Format& format) {
  constexpr std::array kRows = {1U, 32U, 33U, 79U};
  constexpr std::array kColumns = {1U, 130U, 64U, 513U, 200U};
  for (uint32_t tokens = kLeastPanelTokens; tokens < kLeastPanelTokens + kMostTileTokens;
       ++tokens) {
    const uint32_t rows = cycle(kRows, tokens);
    check_matmul(trial, format,
                 {.rows = rows,
                  .columns = cycle(kColumns, tokens),
                  .tokens = tokens,
                  .combine = cycle(kCombines, tokens / 2),
                  .first_strip = rows > 64 ? tokens / 4 % 2 : 0,
                  .groups = Groups::narrow,
                  .biased = tokens % 3 == 0});
  }
}

// One group that is barely too wide turns up when earlier panels and spans are already done.
void check_late_wide_groups(Trial& trial, const Format& format) {
  constexpr std::array<std::array<uint8_t, 2>, 3> kWideGroups = {{{18, 120}, {16, 129}, {16, 112}}};
  for (uint32_t i = 0; i < kWideGroups.size(); ++i) {
    check_matmul(trial, format,
                 {.rows = 3 * kStripRows,
                  .columns = i == 0 ? kSpanColumns + kUnitColumns : kUnitColumns,
                  .tokens = kLeastPanelTokens,
                  .combine = Combine::add,
                  .groups = Groups::all_but_last,
                  .wide_row = 15 - 7 * i,
                  .wide_group = kWideGroups[i]});
  }
}

void check_float_extremes(Trial& trial, const Format& format) {
  for (const Pattern floats : kPatterns) {
    for (const Combine combine : kCombines) {
      check_matmul(trial, format, {kStripRows, 40, 2, combine, 0, floats});
    }
  }
}

// The largest weights meet codes at the caps of a bounded input.
void check_bounded_extremes(Trial& trial, const Format& format) {
  for (const Pattern floats : kPatterns) {
    for (const Fill weights : {Fill::least, Fill::most}) {
      check_matmul(trial, format,
                   {.columns = kUnitColumns,
                    .tokens = kManyTokens,
                    .floats = floats,
                    .weights = weights,
                    .bounded = true});
    }
  }
}

// Every corner, over a whole span and into the next.
void check_integer_extremes(Trial& trial, const Format& format) {
  for (uint32_t corner = 0; corner < 8; ++corner) {
    const auto end = [corner](uint32_t bit) { return corner & bit ? Fill::most : Fill::least; };
    Case test{.columns = kSpanColumns + kUnitColumns,
              .weights = end(1),
              .zero_points = end(2),
              .activations = end(4)};
    for (const uint32_t tokens : {1U, kManyTokens}) {
      test.tokens = tokens;
      check_matmul(trial, format, test);
    }
    test.tokens = kLeastPanelTokens;
    test.groups = Groups::narrow;
    check_matmul(trial, format, test);
  }
}

}  // namespace

void check_matmuls(Trial& trial) {
  for (const Format& format : kFormats) {
    check_sizes(trial, format);
    check_float_extremes(trial, format);
    if (format.type == WeightType::int8) check_bounded_extremes(trial, format);
    if (format.type == WeightType::int4) check_late_wide_groups(trial, format);
    if (!is_integer(format.type)) continue;
    check_panels(trial, format);
    check_integer_extremes(trial, format);
  }
}

}  // namespace thimble::kernels::check
