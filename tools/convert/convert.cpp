#include "tools/convert/convert.h"

#include <algorithm>

#include "platform/cpu.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/calibrate/calibration_tiles.h"
#include "tools/convert/calibrate/correction.h"
#include "tools/convert/calibrate/geometry.h"
#include "tools/convert/calibrate/importance.h"
#include "tools/convert/calibrate/language_model.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/calibrate/sensitivity.h"
#include "tools/convert/calibrate/successors.h"
#include "tools/convert/calibrate/synthetic_images.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/text/image_format.h"
#include "tools/convert/text/import_text.h"
#include "tools/convert/write/max_size.h"

namespace thimble::convert {
namespace {

// Many short texts are a wider sample than a few long ones, and are quicker to write.
constexpr uint32_t kCalibrationSequenceTokens = 128;
constexpr uint32_t kHeldOutSeed = 1000;

Rounding rounding_of(const Options& options) {
  return options.calibration_tokens > 0 ? Rounding::gptq : Rounding::nearest;
}

void spill_if_large(ModelBuffer& buffer, const Options& options) {
  if (!options.spill_folder.empty() && buffer.weights().size() > options.spill_bytes)
    buffer.spill_to(options.spill_folder);
}

std::vector<Tile> choose_tiles(const Options& options, uint32_t side_pixels, Progress& progress) {
  const uint32_t count = options.calibration_tokens > 0 ? options.calibration_pictures : 1;
  return gather_tiles(options.calibration_folder, count, side_pixels, progress);
}

// The user's text, and how much more the model must write.
struct CalibrationText {
  std::vector<Sample> samples;
  SampleShape missing;
};

CalibrationText read_calibration_text(const Context& context, const Options& options) {
  SampleShape shape;
  shape.tokens = sample_tokens(context, kCalibrationSequenceTokens);
  shape.sequences = divide_up(options.calibration_tokens, shape.tokens);
  shape.picture_sequences = context.checkpoint.config().encoder ? (shape.sequences + 2) / 4 : 0;
  if (options.calibration_text.empty()) return {{}, shape};

  std::vector<Sample> samples = read_samples(
      context, options.calibration_text, {shape.sequences - shape.picture_sequences, shape.tokens});
  shape.sequences -= static_cast<uint32_t>(samples.size());
  // Fitted to too few tokens, the weights would be worse than with no calibration.
  if (shape.sequences > shape.picture_sequences)
    context.progress.note("the calibration text is short, so the model writes the rest");
  return {std::move(samples), shape};
}

void refuse_picture_flags(const Options& options) {
  if (options.recipe.has_encoder_weights()) {
    fail(Exit::usage, "this model takes only text and has no encoder; leave out --encoder-weights");
  }
  if (!options.calibration_folder.empty()) {
    fail(
        "{} is a folder, and this model takes no pictures; give --calibration a text file, or none",
        options.calibration_folder.string());
  }
}

void refuse_text_flags(const Options& options) {
  const char* flag = options.most_bytes != 0             ? "--max-size"
                     : options.long_context              ? "--long-context"
                     : !options.adapters.empty()         ? "an adapter"
                     : !options.chat_format.empty()      ? "--chat-format"
                     : !options.calibration_text.empty() ? "a text file for --calibration"
                                                         : nullptr;
  if (flag != nullptr) fail(Exit::usage, "this is a geometry model, which does not take {}", flag);
}

// With about the share of the time that each takes.
Progress::Shares list_stages(bool ranks, bool writes, bool calibrates, bool measures) {
  return {{Stage::surveying, 10},
          {Stage::ranking, ranks ? 7 : 0},
          {Stage::writing, writes ? 20 : 0},
          {Stage::converting, calibrates ? 60 : 10},
          {Stage::measuring, measures ? 3 : 0}};
}

Conversion convert_language_model(const std::filesystem::path& path, const Options& options,
                                  Progress& progress) {
  const Checkpoint checkpoint(path, progress,
                              {.long_context = options.long_context, .adapters = options.adapters});
  schema::ModelT base;
  Conversion conversion = start_conversion(checkpoint, options, base, progress);
  ModelBuilder& builder = conversion.builder;
  builder.verify();
  check_values(checkpoint.tensors());

  const Context context = {checkpoint, base, options.threads, progress,
                           [&](ModelBuffer& buffer) { spill_if_large(buffer, options); }};
  const Groups decoder = builder.decoder_groups();
  const bool needs_samples = options.calibration_tokens > 0 && builder.has_integers(decoder);
  const bool ranks = options.most_bytes != 0
                         ? conversion.recipe.weights() == "int4"
                         : needs_samples && options.moves_bytes && options.recipe.is_flexible();
  const bool measures =
      options.measures &&
      builder.has_type(decoder, {WeightType::fp16, WeightType::int8, WeightType::int4});
  const auto corrects = [&] {
    return Corrector::is_worthwhile(checkpoint.config(), builder, options.calibration_tokens);
  };

  // Whatever may be wrong with the user's files shows before the long work.
  CalibrationText text =
      needs_samples ? read_calibration_text(context, options) : CalibrationText();
  const std::optional<EncoderConfig>& encoder = checkpoint.config().encoder;
  std::vector<Tile> tiles;
  if (encoder && (needs_samples ||
                  builder.has_integers(builder.select({Role::encoder_layer, Role::connector}))))
    tiles = choose_tiles(options, encoder->tile.side_pixels(), progress);
  progress.expect(list_stages(ranks, text.missing.sequences > 0, needs_samples, measures));

  const Survey survey = survey_decoder(context, measures, builder);
  if (ranks) {
    const Sensitivities sensitivities =
        measure_sensitivities(context, survey, builder, rounding_of(options), corrects());
    const uint64_t most_bytes =
        options.most_bytes != 0 ? options.most_bytes : most_file_bytes(builder);
    builder.place(spend_bytes(conversion.recipe, sensitivities, most_bytes, builder));
  }
  spill_if_large(builder.buffer, options);

  Packer packer = {checkpoint.tensors(), builder, options.threads, &progress};
  EncodedPictures pictures;
  if (encoder) {
    pictures = {encoder->tile.tokens(),
                quantize_encoder(context, tiles, rounding_of(options), packer)};
  }
  if (text.missing.sequences > 0) {
    std::vector<Sample> written = write_samples(context, survey, text.missing, pictures);
    // Not in the user's text, which the file would give away.
    count_successors(written, builder.model.successors);
    // It goes first, since importance is fitted to the first samples.
    text.samples.insert(text.samples.begin(), std::move_iterator(written.begin()),
                        std::move_iterator(written.end()));
  }
  quantize_decoder(context, survey, text.samples, corrects(), packer);
  fit_importance(text.samples, options.threads, builder);
  if (measures) conversion.divergence = measure_divergence(context, survey.held_out, builder);
  return conversion;
}

Conversion convert_geometry(const std::filesystem::path& folder, const Options& options,
                            Progress& progress) {
  refuse_text_flags(options);
  const GeometryCheckpoint checkpoint(folder, progress);
  const Tensors& tensors = checkpoint.tensors();
  Conversion conversion = {{checkpoint.map(), options.recipe},
                           options.recipe,
                           total_values(tensors),
                           total_bytes(tensors)};
  ModelBuilder& builder = conversion.builder;
  builder.model.name = options.name;
  spill_if_large(builder.buffer, options);

  const auto all = {Role::encoder_layer, Role::trunk, Role::head, Role::small};
  const uint32_t side_pixels = calibration_side_pixels(builder);
  Packer packer = {tensors, builder, options.threads, &progress};
  NamedOutputs exact;
  if (builder.has_integers(builder.select(all))) {
    const std::vector<Tile> tiles = choose_tiles(options, side_pixels, progress);
    ModelBuilder copy(checkpoint.map(), Recipe("fp16"));
    spill_if_large(copy.buffer, options);
    Packer{tensors, copy, options.threads, &progress, Stage::reading}.pack_uncalibrated(
        copy.select(all));
    quantize_geometry(copy, tiles, rounding_of(options), packer, progress);
    if (options.measures)
      exact = GeometryRun(copy, options.threads).watch(synthetic_tile(side_pixels, kHeldOutSeed));
  } else {
    packer.pack_uncalibrated(builder.select(all));
  }

  // Loading it also shows that the runtime accepts its sizes.
  GeometryRun run(builder, options.threads);
  if (!exact.empty()) {
    conversion.output_errors =
        relative_errors(run.watch(synthetic_tile(side_pixels, kHeldOutSeed)), exact);
  }
  return conversion;
}

}  // namespace

Conversion start_conversion(const Checkpoint& checkpoint, const Options& options,
                            schema::ModelT& base, Progress& progress) {
  const Config& config = checkpoint.config();
  if (!config.encoder) refuse_picture_flags(options);
  base.name = options.name;
  const TokenIds control_ids =
      import_text(checkpoint.read_text(), config.vocabulary, options.chat_format, base, progress);
  if (config.encoder) {
    make_table(base.vision).format =
        make_image_format(base.chat.get(), checkpoint.processing().picture_pixels,
                          config.encoder->tile.side_pixels(), control_ids);
  }
  if (options.calibration_tokens > 0)
    base.successors.resize(std::min(kMostSuccessors, config.vocabulary));
  ModelBuilder builder(checkpoint.map(base), options.recipe);
  if (options.calibration_tokens > 0) reserve_importance(builder.model);
  Recipe recipe = options.recipe;
  if (options.most_bytes != 0)
    builder.place(recipe = fit_recipe(options.recipe, options.most_bytes, builder));
  return {std::move(builder), recipe, total_values(checkpoint.tensors()),
          total_bytes(checkpoint.tensors())};
}

Conversion convert_checkpoint(const std::filesystem::path& path, const Options& options,
                              Progress& progress) {
  const platform::FloatMode float_mode;
  return is_geometry_checkpoint(path) ? convert_geometry(path, options, progress)
                                      : convert_language_model(path, options, progress);
}

}  // namespace thimble::convert
