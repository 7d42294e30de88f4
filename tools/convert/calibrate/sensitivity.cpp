#include "tools/convert/calibrate/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "kernels/numerics.h"
#include "tools/convert/calibrate/divergence.h"
#include "tools/convert/calibrate/layer_runner.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kTokensPerSource = 32;
constexpr uint32_t kLikelyTokens = 32;

// Each weight goes up or down by so many eighths of itself. That is over three times the error of
// int4, so that it stands out from the INT8 copy's own.
constexpr int32_t kNoiseEighths = 2;

// A short text is a rough measure, and a wrong move of bytes costs more than a right one gains. So
// a weight's sensitivity is the geometric mean of its own and that of all, and at least this share.
constexpr double kLeastShareOfMean = 0.3;

// Fitted to SmolLM2-135M. Later layers correct much of an early one's error, and noise overstates
// what rounding costs the head.
constexpr double kFirstLayerUncorrected = 0.4;
constexpr double kHeadFactor = 0.3;

// Signs at random. Its length is prime, so that it never repeats in step with a matrix's rows.
std::vector<int8_t> noise_pattern() {
  constexpr size_t kLength = 65521;
  std::mt19937 random;
  std::vector<int8_t> pattern(kLength);
  for (int8_t& eighths : pattern) eighths = random() % 2 == 0 ? kNoiseEighths : -kNoiseEighths;
  return pattern;
}

// To an int8 matrix.
void add_noise(const MatrixShape& shape, const std::vector<int8_t>& pattern, uint8_t* data) {
  size_t place = 0;
  for (size_t strip = 0; strip < shape.strips(); ++strip) {
    auto* code = reinterpret_cast<int8_t*>(data + strip * shape.strip_bytes() + kRowScalesBytes);
    for (size_t left = shape.strip_bytes() - kRowScalesBytes; left > 0;) {
      const size_t count = std::min(left, pattern.size() - place);
      code =
          std::transform(code, code + count, &pattern[place], code, [](int8_t own, int8_t eighths) {
            const auto noisy = static_cast<int16_t>(own + own * eighths / 8);
            return static_cast<int8_t>(std::clamp<int16_t>(noisy, -INT8_MAX, INT8_MAX));
          });
      place = (place + count) % pattern.size();
      left -= count;
    }
  }
}

// About how much of a matrix's error outlasts calibration, which cancels it along the directions
// that many inputs share. It is the part of each later token's input that no earlier one spans.
double lasting_share(FloatMatrix inputs) {
  const kernels::KernelSet& kernels = fastest_kernels();
  const auto square = [&](uint32_t row) {
    return kernels.dot(inputs[row].data(), inputs[row].data(), inputs.columns);
  };
  std::vector<float> squares;
  double shares = 0;
  uint32_t counted = 0;
  for (uint32_t row = 0; row < inputs.rows; ++row) {
    const float whole = square(row);
    for (uint32_t earlier = 0; earlier < std::min(row, inputs.columns / 2); ++earlier) {
      const float along = kernels.dot(inputs[row].data(), inputs[earlier].data(), inputs.columns);
      kernels.blend(inputs[row].data(), 1, inputs[earlier].data(), -along / squares[earlier],
                    inputs.columns);
    }
    // A token that repeats leaves only rounding errors, which are no direction.
    squares.push_back(std::max({square(row), whole * 1e-4F, 1e-30F}));
    if (row < inputs.rows / 2 || whole == 0) continue;
    shares += squares.back() / whole;
    ++counted;
  }
  return counted > 0 ? shares / counted : 0;
}

// For each token of the text but the first, the likeliest to follow, as the checkpoint has them.
class LikelyTokens {
 public:
  LikelyTokens(const Context& context, const std::string& head, FloatMatrix exact_inputs)
      : inputs_(std::move(exact_inputs)) {
    const FloatMatrix logits = exact_logits(context, head, inputs_);
    const uint32_t count = std::min(kLikelyTokens, logits.columns);
    std::vector<uint32_t> order(logits.columns);
    for (uint32_t at = 1; at < logits.rows; ++at) {
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + count, {}, [&](uint32_t token) {
        return std::pair(-logits[at][token], token);
      });
      Likely& likely = likely_.emplace_back(Likely{at, FloatMatrix(count, inputs_.columns)});
      for (uint32_t rank = 0; rank < count; ++rank) {
        std::ranges::copy(read_rows(context.checkpoint.tensors(), head, order[rank], 1).values,
                          likely.rows[rank].begin());
        likely.weights.push_back(logits[at][order[rank]]);
      }
      likely.total = fastest_kernels().exponentiate(likely.weights.data(), count,
                                                    likely.weights.front(), kernels::kLog2E);
    }
  }

  double divergence_of_inputs(FloatMatrix inputs) const {
    fastest_kernels().blend(inputs.values.data(), 1, inputs_.values.data(), -1,
                            static_cast<uint32_t>(inputs.values.size()));
    return divergence([&](uint32_t at, std::span<const float> row) {
      return fastest_kernels().dot(row.data(), inputs[at].data(), inputs.columns);
    });
  }

  // With noise in the head's own rows.
  double divergence_of_head(const std::vector<int8_t>& pattern) const {
    size_t place = 0;
    return divergence([&](uint32_t at, std::span<const float> row) {
      double change = 0;
      for (size_t column = 0; column < row.size(); ++column)
        change += double{row[column]} * inputs_[at][column] * pattern[place++ % pattern.size()];
      return change / 8;
    });
  }

 private:
  struct Likely {
    uint32_t at;
    FloatMatrix rows;  // Of the head.
    std::vector<float> weights;
    float total = 0;
  };

  // To second order, the KL is half the variance of the logits' changes. That needs no logarithm,
  // whose last bit would differ between libraries.
  template <class Change>
  double divergence(const Change& change_of) const {
    double sum = 0;
    for (const auto& [at, rows, weights, total] : likely_) {
      double mean = 0;
      double mean_square = 0;
      for (uint32_t rank = 0; rank < rows.rows; ++rank) {
        const double change = change_of(at, rows[rank]);
        mean += change * weights[rank] / total;
        mean_square += change * change * weights[rank] / total;
      }
      sum += (mean_square - mean * mean) / 2;
    }
    return sum / static_cast<double>(likely_.size());
  }

  FloatMatrix inputs_;
  std::vector<Likely> likely_;
};

Sample join_ends(std::span<const Sample> sources) {
  Sample text = {{sources.front().tokens.front()}};
  for (const Sample& source : sources)
    text.tokens.insert(text.tokens.end(), source.tokens.end() - kTokensPerSource,
                       source.tokens.end());
  return text;
}

// Takes the text through the layer with noise in one matrix. The first token is spared: its huge
// activations would not survive such noise, and calibration protects them.
void run_with_noise(const FloatPart& part, ModelBuilder& copy, uint32_t index,
                    const std::vector<int8_t>& pattern, size_t sample,
                    std::vector<FloatMatrix>& streams) {
  const Matrix matrix = copy.matrix(index);
  const Bytes kept(matrix.data, matrix.data + matrix.bytes());
  add_noise(matrix, pattern, copy.matrix_data(index));
  run_layer(part, sample, streams[sample]);
  std::ranges::copy(kept, copy.matrix_data(index));
  std::ranges::copy(streams.front()[0], streams[sample][0].begin());
}

}  // namespace

Sensitivities measure_sensitivities(const Context& context, const ModelBuilder& builder,
                                    std::span<const Sample> sources, bool corrected) {
  // Stream 0 has no noise, and each of the others has it in one matrix, in this order.
  std::vector<std::pair<std::string, double>> sizes;
  for (const LinearGroup* group : builder.select({Role::decoder_layer})) {
    for (const SourceMatrix& matrix : group->matrices)
      sizes.emplace_back(matrix.name, static_cast<double>(matrix.rows) * group->columns);
  }
  const std::vector<Sample> samples(sizes.size() + 1, join_ends(sources));
  std::vector<FloatMatrix> exact = embed(context.checkpoint, {samples.front()});
  std::vector<FloatMatrix> streams(samples.size(), exact.front());
  const std::vector<int8_t> pattern = noise_pattern();

  LayerRunner floats(context, exact.front().rows);
  LayerRunner integers(context, exact.front().rows);
  size_t begun = 1;
  std::vector<double> shares;
  const uint32_t layers = context.checkpoint.config().layer_count();
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const FloatPart exact_part = floats.load_decoder_layer(layer, samples, exact);
    const Activations seen = run_layer(exact_part, 0, exact[0]);
    std::fill(streams.begin() + static_cast<ptrdiff_t>(begun), streams.end(), streams.front());
    FloatPart part = integers.load_integer_layer(layer, samples, streams, seen);
    const Groups groups = std::exchange(part.groups, {});
    for (size_t sample = 0; sample < begun; ++sample) run_layer(part, sample, streams[sample]);
    const double uncorrected =
        corrected ? kFirstLayerUncorrected + (1 - kFirstLayerUncorrected) * (layer + 1) / layers
                  : 1;
    for (size_t at = 0; at < groups.size(); ++at) {
      const double share = uncorrected * lasting_share(seen.inputs.at(exact_part.groups[at]));
      for (const SourceMatrix& matrix : groups[at]->matrices) {
        run_with_noise(part, integers.copy(), *matrix.index, pattern, begun++, streams);
        shares.push_back(share);
      }
    }
    context.progress.update(Stage::ranking, begun * begun, streams.size() * streams.size());
  }

  const auto head_inputs = [&](std::vector<FloatMatrix>& some, size_t sample) {
    const FloatPart head = floats.head(some);
    return run_layer(head, sample, some[sample]).inputs.at(head.groups.back());
  };
  const std::string head = builder.select({Role::vocabulary}).back()->name();
  const FloatMatrix exact_inputs = head_inputs(exact, 0);
  const LikelyTokens likely(context, head, exact_inputs);
  const double quiet = likely.divergence_of_inputs(head_inputs(streams, 0));
  Sensitivities found;
  double total = 0;
  double weights = 0;
  for (size_t at = 0; at < sizes.size(); ++at) {
    total += found[sizes[at].first] =
        shares[at] *
        std::max(0.0, likely.divergence_of_inputs(head_inputs(streams, at + 1)) - quiet);
    weights += sizes[at].second;
  }
  for (const auto& [name, size] : sizes) {
    const double mean = total * size / weights;
    found[name] = std::max(std::sqrt(found[name] * mean), kLeastShareOfMean * mean);
  }
  found[head] = kHeadFactor * likely.divergence_of_head(pattern) * lasting_share(exact_inputs);
  return found;
}

}  // namespace thimble::convert
