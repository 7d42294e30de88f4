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
constexpr double kHeadFactor = 0.4;

// If no noise shows at all, every weight counts the same.
constexpr double kLeastDivergence = 1e-12;

// Signs at random. Its length is prime, so that it never repeats in step with a matrix's rows.
std::vector<int8_t> noise_pattern() {
  constexpr size_t kLength = 65521;
  std::mt19937 random;
  std::vector<int8_t> pattern(kLength);
  for (int8_t& eighths : pattern) eighths = random() % 2 == 0 ? kNoiseEighths : -kNoiseEighths;
  return pattern;
}

// To an int8 matrix, from a place in the pattern on.
void add_noise(const MatrixShape& shape, const std::vector<int8_t>& pattern, size_t& place,
               uint8_t* data) {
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

// Takes the text through the layer with noise in one group. The first token leaves it as if there
// were none: its huge activations would not survive such noise, and calibration protects them.
void run_with_noise(const CopiedPart& part, const LinearGroup& group, ModelBuilder& copy,
                    const std::vector<int8_t>& pattern, size_t sample,
                    std::vector<FloatMatrix>& streams) {
  std::map<uint32_t, Bytes> kept;
  size_t place = 0;
  for (const SourceMatrix& source : group.matrices) {
    const Matrix matrix = copy.matrix(*source.index);
    kept[*source.index].assign(matrix.data, matrix.data + matrix.bytes());
    add_noise(matrix, pattern, place, copy.matrix_data(*source.index));
  }
  run_layer(part, sample, streams[sample]);
  for (const auto& [index, bytes] : kept) std::ranges::copy(bytes, copy.matrix_data(index));
  std::ranges::copy(streams.front()[0], streams[sample][0].begin());
}

// What the head reads of the text: first with no noise, and then with it in each group in turn.
std::vector<FloatMatrix> noisy_head_inputs(const Context& context, const Survey& survey,
                                           size_t group_count, const std::vector<int8_t>& pattern) {
  const std::vector<Sample> samples(group_count + 1, survey.ranking.sample);
  std::vector<FloatMatrix> streams(samples.size(),
                                   embed(context.checkpoint, {samples.front()}).front());
  LayerRunner runner(context, streams.front().rows);
  size_t begun = 1;
  for (uint32_t layer = 0; layer < context.checkpoint.config().layer_count(); ++layer) {
    std::fill(streams.begin() + static_cast<ptrdiff_t>(begun), streams.end(), streams.front());
    CopiedPart part = runner.load_integer_layer(layer, samples, streams, survey);
    const Groups groups = std::exchange(part.groups, {});
    for (size_t sample = 0; sample < begun; ++sample) run_layer(part, sample, streams[sample]);
    for (const LinearGroup* group : groups)
      run_with_noise(part, *group, runner.copy(), pattern, begun++, streams);
    context.progress.update(Stage::ranking, begun * begun, streams.size() * streams.size());
  }
  const CopiedPart head = runner.head(streams);
  for (size_t sample = 0; sample < streams.size(); ++sample)
    streams[sample] = run_layer(head, sample, streams[sample]).inputs.at(head.groups.back());
  return streams;
}

}  // namespace

Sensitivities measure_sensitivities(const Context& context, const Survey& survey,
                                    const ModelBuilder& builder, Rounding rounding,
                                    bool corrected) {
  const Groups groups = builder.select({Role::decoder_layer});
  const std::vector<int8_t> pattern = noise_pattern();
  const std::vector<FloatMatrix> inputs =
      noisy_head_inputs(context, survey, groups.size(), pattern);
  const std::string head = builder.select({Role::vocabulary}).back()->name();
  const LikelyTokens likely(context, head, survey.ranking.head_inputs);
  const auto lasting_share = [&](const std::string& name) {
    return rounding == Rounding::gptq ? survey.lasting_shares.at(name) : 1;
  };

  const double quiet = likely.divergence_of_inputs(inputs.front());
  const Config& config = context.checkpoint.config();
  const double layers = config.layer_count();
  const double first_uncorrected = corrected ? kFirstLayerUncorrected : 1;
  Sensitivities found;
  double total = kLeastDivergence;
  double weights = 0;
  for (size_t at = 0; at < groups.size(); ++at) {
    const LinearGroup& group = *groups[at];
    const double uncorrected =
        first_uncorrected + (1 - first_uncorrected) * (group.layer + 1) / layers;
    total += found[group.name()] =
        uncorrected * lasting_share(group.name()) *
        std::max(0.0, likely.divergence_of_inputs(inputs[at + 1]) - quiet);
    weights += static_cast<double>(group.values());
  }
  for (const LinearGroup* group : groups) {
    const double mean = total * static_cast<double>(group->values()) / weights;
    double& own = found[group->name()];
    // Noise in keys and values does not reach the later layers that share them.
    const bool is_shared =
        std::ranges::count(config.layers, std::optional(group->layer), &LayerConfig::kv_layer) > 0;
    own = std::max(std::sqrt(own * mean), is_shared ? mean : kLeastShareOfMean * mean);
  }
  found[head] = kHeadFactor * likely.divergence_of_head(pattern) * lasting_share(head);
  return found;
}

}  // namespace thimble::convert
