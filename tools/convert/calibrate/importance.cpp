#include "tools/convert/calibrate/importance.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "format/header.h"
#include "runtime/state/kv/importance.h"
#include "runtime/state/kv/shape.h"
#include "tools/convert/base/parallel.h"
#include "tools/convert/calibrate/attention_probe.h"
#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/repetition.h"
#include "tools/convert/quantize/algebra.h"
#include "tools/convert/quantize/cholesky.h"

namespace thimble::convert {
namespace {

// The first passages score every head. The rest are fitted to, in the retrieval heads alone.
constexpr uint32_t kScoringPassages = 2;
constexpr uint32_t kFittingPassages = 5;
constexpr uint32_t kShortestLearningContext = 4 * kPassageTokens;

// A head's retrieval score is the sum of what it fetches, these parts of its reach, and the least.
constexpr float kProbeWeight = 0.5F;
constexpr float kNearCopyWeight = 0.5F;
constexpr float kFarCopyWeight = 1.5F;
constexpr float kDiffuseWeight = 0.12F;
constexpr float kLeastRevisedScore = 0.003F;  // The cache gives any head a page.

// For columns of unit variance. A thousand rows are few, so the channels' weights shrink a lot.
constexpr float kChannelRidge = 0.3F;
constexpr float kLogarithmRidge = 0.03F;

// A repeated passage has few facts in it, and alone the fit keeps words and loses numbers. So it is
// added to the logarithms of novelty and of the value's length, each in standard deviations.
constexpr float kFitWeight = 0.6F;
constexpr float kLengthWeight = 0.6F;

// The standard deviation of log2(importance); and its median, in a head that does nothing but
// fetch.
constexpr float kSpreadBits = 2.2F;
constexpr float kUsualImportance = 0.0015F;

struct LearningHead {
  uint32_t layer;
  uint32_t kv_head;
  float fetched = 0;
  // For each slot: its key, its value, the two logarithms, and its contribution.
  FloatMatrix slots;
};

// What is learned from text would misjudge patches. The fit sees only a layer's own queries, so it
// would also misjudge keys that later layers share.
bool can_learn(const schema::ModelT& model) {
  return !model.vision && model.decoder->context_tokens >= kShortestLearningContext &&
         std::ranges::none_of(model.decoder->layers,
                              [](const auto& layer) { return layer->kv_layer >= 0; });
}

// Each takes as many samples as fill it.
std::vector<Tokens> cut_passages(std::span<const Sample> samples) {
  std::vector<Tokens> passages;
  Tokens passage;
  for (const Sample& sample : samples) {
    // A system prompt that came twice would be a repetition of its own.
    for (size_t at = passage.empty() ? 0 : kOpeningTokens;
         at < sample.tokens.size() && passage.size() < kPassageTokens; ++at)
      passage.push_back(sample.tokens[at]);
    if (passage.size() == kPassageTokens) passages.push_back(std::exchange(passage, {}));
  }
  return passages;
}

void add_slots(const Repetition& repetition, FloatMatrix& slots) {
  const kernels::KernelSet& kernels = fastest_kernels();
  const auto size = static_cast<uint32_t>(repetition.value(0).size());
  const std::vector<float> contributions = repetition.contributions();
  std::vector<float> mean_key(size);
  slots.columns = 2 * size + 3;
  for (uint32_t token = 0; token < kPassageTokens; ++token) {
    const std::vector<float> key = repetition.key_before_rope(token);
    const std::span<const float> value = repetition.value(token);
    const float novelty = kv::measure_novelty(kernels, key.data(), mean_key, token);
    if (token < kOpeningTokens) continue;
    slots.values.insert(slots.values.end(), key.begin(), key.end());
    slots.values.insert(slots.values.end(), value.begin(), value.end());
    slots.values.insert(slots.values.end(), {kv::log_novelty(novelty),
                                             kv::log_squared_length(kernels, value.data(), size),
                                             contributions[token]});
    ++slots.rows;
  }
}

// Gives centred columns unit variance, and returns the factors. A constant column's is zero.
std::vector<float> standardize(FloatMatrix& centred) {
  std::vector<float> factors(centred.columns);
  for (uint32_t row = 0; row < centred.rows; ++row) {
    for (uint32_t i = 0; i < centred.columns; ++i) factors[i] += centred[row][i] * centred[row][i];
  }
  for (float& factor : factors)
    factor = factor > 1e-9F ? std::sqrt(static_cast<float>(centred.rows) / factor) : 0;
  for (uint32_t row = 0; row < centred.rows; ++row)
    fastest_kernels().rescale(centred[row].data(), centred.columns, 1, factors.data());
  return factors;
}

// Ridge regression of the last column on the others.
std::vector<float> regress(const FloatMatrix& slots) {
  const uint32_t inputs = slots.columns - 1;
  const FloatMatrix columns = transposed(slots);
  const FloatMatrix products = multiply(columns, columns, 1);
  const auto rows = static_cast<float>(slots.rows);
  const auto read_row = [&](uint32_t row, std::span<float> out) {
    std::ranges::fill(out, 0.0F);
    if (row < inputs) std::copy_n(products[row].data(), out.size(), out.data());
    out.back() += rows * (row + 2 < inputs ? kChannelRidge : kLogarithmRidge);
  };
  FloatMatrix panel(round_up(inputs, kPanelLanes), kPanelLanes);
  for (uint32_t i = 0; i < inputs; ++i) panel[i][0] = products[inputs][i];
  Cholesky(panel.rows, read_row, rows * kLogarithmRidge, 1).solve(panel);
  std::vector<float> weights(inputs);
  for (uint32_t i = 0; i < inputs; ++i) weights[i] = panel[i][0];
  return weights;
}

// Scales the weights so that what they predict has this standard deviation.
void set_spread(const FloatMatrix& slots, float deviation, std::vector<float>& weights) {
  const auto inputs = static_cast<uint32_t>(weights.size());
  float squares = 1e-9F;
  for (uint32_t row = 0; row < slots.rows; ++row) {
    const float predicted = fastest_kernels().dot(slots[row].data(), weights.data(), inputs);
    squares += predicted * predicted;
  }
  fastest_kernels().rescale(weights.data(), inputs,
                            deviation * std::sqrt(static_cast<float>(slots.rows) / squares),
                            nullptr);
}

schema::ImportanceT fit_head(FloatMatrix slots, float fetched) {
  const std::vector<float> means = centre_columns(slots);
  const std::vector<float> factors = standardize(slots);
  std::vector<float> weights = regress(slots);
  const auto inputs = static_cast<uint32_t>(weights.size());
  set_spread(slots, kFitWeight, weights);
  weights[inputs - 2] += 1;
  weights[inputs - 1] += kLengthWeight;
  set_spread(slots, kSpreadBits, weights);
  fastest_kernels().rescale(weights.data(), inputs, 1, factors.data());

  const uint32_t size = inputs / 2 - 1;
  schema::ImportanceT fit;
  fit.key_weights.assign(weights.begin(), weights.begin() + size);
  fit.value_weights.assign(weights.begin() + size, weights.end() - 2);
  fit.novelty_weight = weights[inputs - 2];
  fit.length_weight = weights[inputs - 1];
  fit.bias = kv::rough_log2(kUsualImportance * fetched + 1e-9F) -
             fastest_kernels().dot(weights.data(), means.data(), inputs);
  return fit;
}

}  // namespace

void reserve_importance(schema::ModelT& model) {
  const schema::DecoderT& decoder = *model.decoder;
  if (!can_learn(model)) return;
  for (const std::unique_ptr<schema::LayerT>& layer : decoder.layers) {
    schema::ImportanceT fit;
    fit.key_weights.resize(own_size(layer->head_size, decoder.head_size));
    fit.value_weights = fit.key_weights;
    fit.novelty_weight = fit.length_weight = fit.bias = 1;  // A zero would take no room.
    for (size_t head = 0; head < layer->retrieval_scores.size(); ++head)
      layer->importance.push_back(std::make_unique<schema::ImportanceT>(fit));
  }
}

void fit_importance(std::span<const Sample> samples, uint32_t threads, ModelBuilder& builder) {
  const auto& layers = builder.model.decoder->layers;
  for (const std::unique_ptr<schema::LayerT>& layer : layers) layer->importance.clear();
  const std::vector<Tokens> passages = cut_passages(samples);
  if (!can_learn(builder.model) || passages.size() < kScoringPassages + kFittingPassages) return;

  const std::span<const uint8_t> file = builder.seal();
  const schema::Decoder& decoder = *schema::GetModel(&file[sizeof(ModelHeader)])->decoder();
  const kv::Shape tiers(decoder, {});
  if (tiers.heads == 0) return;
  std::vector<LearningHead> heads;
  heads.reserve(tiers.heads);
  for (uint32_t head = 0; head < tiers.heads; ++head)
    heads.push_back({tiers.decoder_layer_of(head / tiers.kv_heads), head % tiers.kv_heads});
  const auto score_of = [&](const LearningHead& head) -> float& {
    return layers[head.layer]->retrieval_scores[head.kv_head];
  };
  const auto for_each_head = [&](const auto& work) {
    parallel_for(threads, static_cast<uint32_t>(heads.size()),
                 [&](uint32_t index) { work(heads[index]); });
  };
  const LoadedModel loaded(file, 1, 2 * kPassageTokens, threads, THIMBLE_CACHE_TIERED);
  const auto repeat = [&](uint32_t first, uint32_t count, const auto& learn) {
    for (const Tokens& passage : std::span(passages).subspan(first, count)) {
      const std::vector<Projections> seen = read_twice(loaded, passage, decoder.layers()->size());
      for_each_head([&](LearningHead& head) {
        learn(head, Repetition(decoder, head.layer, seen[head.layer], head.kv_head));
      });
    }
  };

  for (LearningHead& head : heads) {
    head.fetched = kProbeWeight * (score_of(head) - kLeastRetrievalScore);
    score_of(head) = kLeastRevisedScore;
  }
  repeat(0, kScoringPassages, [&](LearningHead& head, const Repetition& repetition) {
    const Reach reach = repetition.reach();
    head.fetched +=
        (kNearCopyWeight * reach.near_copy + kFarCopyWeight * reach.far_copy) / kScoringPassages;
    score_of(head) += kDiffuseWeight * reach.diffuse / kScoringPassages;
  });
  for (const LearningHead& head : heads) {
    score_of(head) += head.fetched;
    layers[head.layer]->importance.push_back(std::make_unique<schema::ImportanceT>());
  }

  std::erase_if(heads,
                [&](const LearningHead& head) { return score_of(head) < kv::kRetrievalHeadScore; });
  repeat(
      kScoringPassages, heads.empty() ? 0 : kFittingPassages,
      [](LearningHead& head, const Repetition& repetition) { add_slots(repetition, head.slots); });
  for_each_head([&](LearningHead& head) {
    *layers[head.layer]->importance[head.kv_head] = fit_head(std::move(head.slots), head.fetched);
  });
}

}  // namespace thimble::convert
