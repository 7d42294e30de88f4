#include "tools/convert/calibrate/language_model.h"

#include <algorithm>

#include "tools/convert/calibrate/attention_probe.h"
#include "tools/convert/calibrate/layer_runner.h"

namespace thimble::convert {

void quantize_decoder(const Context& context, std::vector<Sample> samples, Packer& packer) {
  const Config& config = context.checkpoint.config();
  const Probe probe = make_probe(*context.base.tokenizer, config.context_tokens);
  // Shuffled words are no sample of text, but failing one they show which channels are large.
  const bool has_text = !samples.empty();
  samples.push_back({probe.tokens});
  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);
  LayerwiseQuantizer quantizer(packer, has_text ? Rounding::gptq : Rounding::nearest, streams,
                               /*uncounted=*/has_text ? 1 : 0);
  LayerRunner runner(context, std::max(streams.back().rows, kMostSampleTokens));
  for (uint32_t index = 0; index < config.layer_count(); ++index) {
    Activations seen = quantizer.quantize_layer(runner.load_decoder_layer(index, samples, streams));
    if (!seen.at.contains(Site::queries)) continue;
    const LayerConfig& layer = config.layers[index];
    measure_attention({config.query_heads, layer.kv_heads, layer.head_size, config.attention_scale,
                       layer.kv_layer.has_value()},
                      probe.period, seen.at[Site::queries], seen.at[Site::keys], context.threads,
                      *packer.builder.model.decoder->layers[layer.kv_layer.value_or(index)]);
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
