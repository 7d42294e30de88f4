#include "tools/convert/convert.h"

#include <algorithm>
#include <optional>

#include "tools/convert/attention_probe.h"
#include "tools/convert/checkpoint.h"
#include "tools/convert/failure.h"
#include "tools/convert/layer_runner.h"
#include "tools/convert/packer.h"
#include "tools/convert/samples.h"
#include "tools/convert/text/import_text.h"
#include "tools/convert/vision/calibration_tiles.h"
#include "tools/convert/vision/pack_encoder.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kLongestSample = 512;
constexpr uint32_t kShortestSample = 16;

// Where each stage's input can be seen, before any norm.
constexpr std::array<Site, kStageCount> kStageSites = {Site::layer_input, Site::attention_output,
                                                       Site::feed_forward_input, Site::hidden};

// Packs the encoder, and returns what it makes of the pictures if the decoder will need them.
EncodedPictures convert_encoder(const Checkpoint& checkpoint, Draft& draft, const Options& options,
                                Progress& progress) {
  const TileShape& tile = checkpoint.config().encoder->tile;
  const bool quick = options.calibration_tokens == 0;
  std::vector<Tile> tiles;
  if (draft.encoder_has_integers() || (!quick && draft.decoder_has_integers())) {
    tiles = gather_tiles(options.calibration_folder, quick ? 1 : options.calibration_pictures,
                         tile.side_pixels(), progress);
  }
  const Moments::Extent extent = quick ? Moments::Extent::diagonal : Moments::Extent::full;
  return {draft.model.vision->format.get(), tile.tokens(),
          pack_encoder(checkpoint, draft, tiles, extent, options.threads, progress)};
}

std::vector<Sample> gather_samples(const schema::ModelT& base, const Checkpoint& checkpoint,
                                   const EncodedPictures& pictures, const Options& options,
                                   Progress& progress) {
  SampleShape shape;
  shape.tokens = std::clamp(checkpoint.config().context_tokens, kShortestSample, kLongestSample);
  shape.sequences = divide_up(options.calibration_tokens, shape.tokens);
  const uint32_t picture_sequences = pictures.rows.rows > 0 ? shape.sequences / 2 : 0;
  std::vector<Sample> samples;
  if (!options.calibration_text.empty()) {
    samples = read_samples(options.calibration_text, base, checkpoint,
                           {shape.sequences - picture_sequences, shape.tokens});
    shape.sequences -= static_cast<uint32_t>(samples.size());
    if (shape.sequences == 0) return samples;
    // Fitted to too few tokens, the weights would be worse than with no calibration.
    if (shape.sequences > picture_sequences) {
      progress.note("the calibration text is short, so the model writes the rest");
    }
  }
  std::ranges::move(write_samples(base, checkpoint, shape, pictures, picture_sequences,
                                  options.threads, progress),
                    std::back_inserter(samples));
  return samples;
}

void refuse_picture_flags(const Options& options) {
  if (options.recipe.has_encoder_weights()) {
    fail<UsageError>("this model takes only text and has no encoder; leave out --encoder-weights");
  }
  if (!options.calibration_folder.empty()) {
    fail(
        "{} is a folder, and this model takes no pictures; give --calibration a text file, or none",
        options.calibration_folder.string());
  }
}

// Collects the moments of one stage's input, if any of its matrices will use them.
class StageObserver {
 public:
  StageObserver(const Checkpoint& checkpoint, const Draft& draft, const Stage& stage,
                Moments::Extent extent)
      : epsilon_(checkpoint.config().norm_epsilon) {
    if (draft.has_integers(stage)) moments_.emplace(stage.columns, extent);
    if (!stage.norm.empty()) norm_ = checkpoint.read_norm(stage);
  }

  void observe(FloatMatrix inputs, uint32_t threads) {
    if (!moments_) return;
    if (!norm_.empty()) inputs = normalized(std::move(inputs), norm_, epsilon_);
    moments_->add(std::move(inputs), threads);
  }

  const Moments* moments() const { return moments_ ? &*moments_ : nullptr; }

 private:
  float epsilon_;
  std::vector<float> norm_;
  std::optional<Moments> moments_;
};

// Takes sequences through the model a layer at a time, and packs each layer as they leave it.
class Walk {
 public:
  Walk(const schema::ModelT& base, const Checkpoint& checkpoint, Draft& draft,
       std::vector<Sample> samples, uint32_t threads)
      : checkpoint_(checkpoint),
        draft_(draft),
        threads_(threads),
        extent_(samples.empty() ? Moments::Extent::diagonal : Moments::Extent::full),
        probe_(make_probe(*base.tokenizer, checkpoint.config().context_tokens)),
        runner_(base, checkpoint,
                std::max<uint32_t>(static_cast<uint32_t>(probe_.tokens.size()), kLongestSample),
                threads),
        packer_(checkpoint, draft, threads) {
    samples.push_back({probe_.tokens});
    streams_ = embed(checkpoint, samples);
  }

  void pack_layer(uint32_t layer) {
    const std::array<Stage, kStageCount> stages = checkpoint_.layer_stages(layer);
    std::vector<StageObserver> observers;
    observers.reserve(stages.size());
    for (const Stage& stage : stages) observers.emplace_back(checkpoint_, draft_, stage, extent_);

    runner_.load(layer);
    for (FloatMatrix& stream : streams_) {
      Activations seen = runner_.run(stream);
      if (is_probe(stream)) {
        measure_attention(checkpoint_.config(), probe_.period, seen.at(Site::queries),
                          seen.at(Site::keys), threads_, *draft_.model.decoder->layers[layer]);
      }
      for (const StageIndex stage : kStages) {
        if (counts(stream))
          observers[stage].observe(std::move(seen.at(kStageSites[stage])), threads_);
      }
      stream = std::move(seen.at(Site::layer_output));
    }
    for (const StageIndex stage : kStages) {
      draft_.gain(layer, stage) = packer_.pack_stage(stages[stage], observers[stage].moments());
    }
  }

  void pack_embedding_and_head() {
    StageObserver head(checkpoint_, draft_, checkpoint_.head_stage(), extent_);
    for (FloatMatrix& stream : streams_) {
      if (counts(stream)) head.observe(std::move(stream), threads_);
    }
    packer_.pack_embedding_and_head(head.moments());
  }

 private:
  bool is_probe(const FloatMatrix& stream) const { return &stream == &streams_.back(); }

  // Shuffled words are no sample of text, but failing one they show which channels are large.
  bool counts(const FloatMatrix& stream) const { return !is_probe(stream) || streams_.size() == 1; }

  const Checkpoint& checkpoint_;
  Draft& draft_;
  uint32_t threads_;
  Moments::Extent extent_;
  Probe probe_;
  LayerRunner runner_;
  Packer packer_;
  std::vector<FloatMatrix> streams_;
};

}  // namespace

Draft start_draft(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                  const Options& options, schema::ModelT& base) {
  const Config& config = checkpoint.config();
  base.name = options.name;
  if (!config.encoder) {
    refuse_picture_flags(options);
    import_text(folder, config.vocabulary, base);
    return lay_out(base, checkpoint, options.recipe, config.layers);
  }
  const Processing& processing = checkpoint.processing();
  const uint32_t grid = divide_up(processing.picture_pixels, config.encoder->tile.side_pixels());
  auto format = import_text_with_pictures(folder, config.vocabulary, grid, base);
  format->picture_pixels = processing.picture_pixels;
  return lay_out(base, checkpoint, options.recipe, config.layers, std::move(format));
}

Draft convert_checkpoint(const std::filesystem::path& folder, const Options& options,
                         Progress& progress) {
  const Checkpoint checkpoint(folder, progress);
  const Config& config = checkpoint.config();
  schema::ModelT base;
  Draft draft = start_draft(folder, checkpoint, options, base);
  checkpoint.check_values();

  EncodedPictures pictures;
  if (config.encoder) pictures = convert_encoder(checkpoint, draft, options, progress);
  std::vector<Sample> samples;
  if (options.calibration_tokens > 0 && draft.decoder_has_integers()) {
    samples = gather_samples(base, checkpoint, pictures, options, progress);
  }
  Walk walk(base, checkpoint, draft, std::move(samples), options.threads);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    progress.update("converting", layer, config.layers + 1);
    walk.pack_layer(layer);
  }
  walk.pack_embedding_and_head();
  progress.update("converting", 1, 1);
  return draft;
}

}  // namespace thimble::convert
