#include "tools/convert/convert.h"

#include <algorithm>
#include <optional>

#include "tools/convert/attention_probe.h"
#include "tools/convert/checkpoint.h"
#include "tools/convert/encode.h"
#include "tools/convert/layer_runner.h"
#include "tools/convert/samples.h"
#include "tools/convert/text/import_text.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kLongestSample = 512;
constexpr uint32_t kShortestSample = 16;

// Where each stage's input can be seen, before any norm.
constexpr std::array<Site, kStageCount> kStageSites = {Site::layer_input, Site::attention_output,
                                                       Site::feed_forward_input, Site::hidden};

std::vector<Tokens> gather_samples(const schema::ModelT& base, const Checkpoint& checkpoint,
                                   const Options& options, Progress& progress) {
  SampleShape shape;
  shape.tokens = std::clamp(checkpoint.config().context_tokens, kShortestSample, kLongestSample);
  shape.sequences = divide_up(options.calibration_tokens, shape.tokens);
  std::vector<Tokens> samples;
  if (!options.calibration_text.empty()) {
    samples = read_samples(options.calibration_text, base, checkpoint, shape);
    shape.sequences -= static_cast<uint32_t>(samples.size());
    if (shape.sequences == 0) return samples;
    // Fitted to too few tokens, the weights would be worse than with no calibration.
    progress.note("the calibration text is short, so the model writes the rest");
  }
  std::ranges::move(write_samples(base, checkpoint, shape, options.threads, progress),
                    std::back_inserter(samples));
  return samples;
}

// Collects the moments of one stage's input, if any of its matrices will use them.
class StageObserver {
 public:
  StageObserver(const Checkpoint& checkpoint, const Draft& draft, const Stage& stage)
      : epsilon_(checkpoint.config().norm_epsilon), wanted_(draft.has_integers(stage)) {
    if (!stage.norm.empty()) norm_ = checkpoint.read_norm(stage);
  }

  void observe(FloatMatrix inputs, uint32_t threads) {
    if (!wanted_) return;
    if (!moments_) moments_.emplace(inputs.columns);
    if (!norm_.empty()) inputs = normalized(std::move(inputs), norm_, epsilon_);
    moments_->add(std::move(inputs), threads);
  }

  const Moments* moments() const { return moments_ ? &*moments_ : nullptr; }

 private:
  float epsilon_;
  bool wanted_;
  std::vector<float> norm_;
  std::optional<Moments> moments_;
};

// Takes the streams through the loaded layer, and observes each stage on the way.
std::vector<StageObserver> advance(const Checkpoint& checkpoint, const Draft& draft, uint32_t layer,
                                   LayerRunner& runner, std::span<FloatMatrix> streams,
                                   uint32_t threads) {
  std::vector<StageObserver> observers;
  for (const Stage& stage : checkpoint.layer_stages(layer)) {
    observers.emplace_back(checkpoint, draft, stage);
  }
  for (FloatMatrix& stream : streams) {
    Activations seen = runner.run(stream);
    for (const StageIndex stage : kStages) {
      observers[stage].observe(std::move(seen.at(kStageSites[stage])), threads);
    }
    stream = std::move(seen.at(Site::layer_output));
  }
  return observers;
}

}  // namespace

Draft convert_checkpoint(const std::filesystem::path& folder, const Options& options,
                         Progress& progress) {
  const Checkpoint checkpoint(folder, progress);
  const Config& config = checkpoint.config();
  const uint32_t threads = options.threads;
  schema::ModelT base;
  base.name = options.name;
  import_text(folder, config.vocabulary, base);
  Draft draft = lay_out(base, checkpoint, options.recipe, config.layers);
  checkpoint.check_values();

  std::vector<Tokens> sequences;
  if (options.calibration_tokens > 0 && draft.has_integers()) {
    sequences = gather_samples(base, checkpoint, options, progress);
  }
  const Probe probe = make_probe(*base.tokenizer, config.context_tokens);
  sequences.push_back(probe.tokens);
  std::vector<FloatMatrix> streams = embed(checkpoint, sequences);
  FloatMatrix probe_stream = std::move(streams.back());
  streams.pop_back();

  Encoder encoder(checkpoint, draft, threads);
  LayerRunner runner(base, checkpoint, std::max(probe_stream.rows, kLongestSample), threads);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    progress.update("converting", layer, config.layers + 1);
    runner.load(layer);
    Activations probed = runner.run(probe_stream);
    measure_attention(config, probe.period, probed.at(Site::queries), probed.at(Site::keys),
                      threads, *draft.model.decoder->layers[layer]);
    probe_stream = std::move(probed.at(Site::layer_output));

    const auto observers = advance(checkpoint, draft, layer, runner, streams, threads);
    for (const StageIndex stage : kStages) {
      draft.gain(layer, stage) =
          encoder.encode_stage(checkpoint.layer_stages(layer)[stage], observers[stage].moments());
    }
  }

  StageObserver head(checkpoint, draft, checkpoint.head_stage());
  for (FloatMatrix& stream : streams) head.observe(std::move(stream), threads);
  encoder.encode_embedding_and_head(head.moments());
  progress.update("converting", 1, 1);
  return draft;
}

}  // namespace thimble::convert
