#include "tools/convert/calibrate/survey.h"

#include <algorithm>
#include <utility>

#include "tools/convert/calibrate/attention_probe.h"
#include "tools/convert/calibrate/fixed_texts.h"
#include "tools/convert/calibrate/layer_runner.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kRankingTokens = 64;
constexpr uint32_t kHeldOutTokens = 1024;
constexpr uint32_t kHeldOutPieceTokens = 256;

// The order of the samples. The rest are held out.
constexpr size_t kProbe = 0, kRanking = 1;

void record_attention(const Context& context, uint32_t index, uint32_t period,
                      const Activations& seen, ModelBuilder& builder) {
  if (!seen.at.contains(Site::queries)) return;
  const Config& config = context.checkpoint.config();
  const LayerConfig& layer = config.layers[index];
  measure_attention({config.query_heads, layer.kv_heads, layer.head_size, config.attention_scale,
                     layer.kv_layer.has_value()},
                    period, seen.at.at(Site::queries), seen.at.at(Site::keys), context.threads,
                    *builder.model.decoder->layers[layer.kv_layer.value_or(index)]);
}

// The part of each later token's input that no earlier one spans.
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

std::vector<Sample> list_samples(const Context& context, const Probe& probe, bool measures) {
  const uint32_t ranking_tokens = sample_tokens(context, kRankingTokens);
  std::vector<Sample> samples = {{probe.tokens},
                                 cut_samples(context, ranking_text(), {1, ranking_tokens}).front()};
  if (!measures) return samples;
  const uint32_t piece_tokens = sample_tokens(context, kHeldOutPieceTokens);
  std::ranges::move(cut_samples(context, held_out_text(),
                                {divide_up(kHeldOutTokens, piece_tokens), piece_tokens}),
                    std::back_inserter(samples));
  return samples;
}

}  // namespace

// The probe's shuffled words are no sample of text, but they show which channels are large.
Survey survey_decoder(const Context& context, bool measures, ModelBuilder& builder) {
  const Config& config = context.checkpoint.config();
  const Probe probe = make_probe(*context.base.tokenizer, config.context_tokens);
  const std::vector<Sample> samples = list_samples(context, probe, measures);
  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);

  Survey survey;
  const auto run = [&](const CopiedPart& part, size_t sample) {
    Activations seen = run_layer(part, sample, streams[sample]);
    if (sample > kRanking) return seen;
    for (const auto& [group, inputs] : seen.inputs) {
      survey.input_sizes.try_emplace(group->name(), group->columns, InputStatistics::Kind{})
          .first->second.add(inputs, context.threads);
      if (sample == kRanking) survey.lasting_shares[group->name()] = lasting_share(inputs);
    }
    return seen;
  };

  LayerRunner runner(context, std::max(streams[kProbe].rows, kHeldOutPieceTokens));
  for (uint32_t layer = 0; layer < config.layer_count(); ++layer) {
    const CopiedPart part = runner.load_decoder_layer(layer, samples, streams);
    record_attention(context, layer, probe.period, run(part, kProbe), builder);
    for (size_t sample = kRanking; sample < samples.size(); ++sample) run(part, sample);
    context.progress.update(Stage::surveying, layer + 1, config.layer_count());
  }
  for (uint32_t layer = 0; layer < config.layer_count(); ++layer) {
    const uint32_t owner = config.layers[layer].kv_layer.value_or(layer);
    survey.fp16_keys.push_back(builder.model.decoder->layers[owner]->fp16_keys);
  }

  const CopiedPart head = runner.head(streams);
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    ExactSample exact = {samples[sample],
                         std::move(run(head, sample).inputs.at(head.groups.back()))};
    if (sample == kRanking)
      survey.ranking = std::move(exact);
    else if (sample != kProbe)
      survey.held_out.push_back(std::move(exact));
  }
  return survey;
}

void pack_surveyed(const Survey& survey, Rounding rounding, Packer& packer) {
  for (const LinearGroup* group : packer.builder.decoder_groups()) {
    const auto sizes = survey.input_sizes.find(group->name());
    packer.pack(*group, sizes != survey.input_sizes.end() ? &sizes->second : nullptr, rounding);
  }
}

}  // namespace thimble::convert
