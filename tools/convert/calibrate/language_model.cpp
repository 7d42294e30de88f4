#include "tools/convert/calibrate/language_model.h"

#include <optional>

#include "tools/convert/calibrate/correction.h"
#include "tools/convert/calibrate/layer_runner.h"

namespace thimble::convert {

void quantize_decoder(const Context& context, const Survey& survey,
                      const std::vector<Sample>& samples, bool corrects, Packer& packer) {
  if (samples.empty()) return pack_surveyed(survey, Rounding::nearest, packer);

  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);
  LayerwiseQuantizer quantizer(packer, Rounding::gptq, streams);
  LayerRunner runner(context, kMostSampleTokens);
  std::optional<Corrector> corrector;
  if (corrects) corrector.emplace(context, survey, samples, streams, packer);
  for (uint32_t layer = 0; layer < context.checkpoint.config().layer_count(); ++layer) {
    CopiedPart part = runner.load_integer_layer(layer, samples, streams, survey);
    if (corrector) part.groups.pop_back();
    quantizer.quantize_layer(part);
    if (corrector) corrector->finish_layer(layer, streams);
  }
  quantizer.quantize_layer(runner.head(streams));
  packer.pack_uncalibrated(packer.builder.select({Role::per_layer_embedding}));
}

FloatMatrix quantize_encoder(const Context& context, std::span<const Tile> tiles, Rounding rounding,
                             Packer& packer) {
  packer.pack_uncalibrated(packer.builder.select({Role::encoder_embedding}));
  FloatMatrix tokens;
  if (tiles.empty()) {
    packer.pack_uncalibrated(packer.builder.select({Role::encoder_layer, Role::connector}));
    return tokens;
  }
  std::vector<FloatMatrix> streams(tiles.size());
  LayerwiseQuantizer quantizer(packer, rounding, streams);
  LayerRunner runner(context, kMostSampleTokens);
  for (uint32_t layer = 0; layer < context.checkpoint.config().encoder->layers; ++layer)
    quantizer.quantize_layer(runner.load_encoder_layer(layer, tiles, tokens));
  return tokens;
}

}  // namespace thimble::convert
