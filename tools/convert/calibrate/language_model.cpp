#include "tools/convert/calibrate/language_model.h"

#include <algorithm>
#include <optional>

#include "tools/convert/calibrate/attention_probe.h"
#include "tools/convert/calibrate/correction.h"
#include "tools/convert/calibrate/layer_runner.h"

namespace thimble::convert {
namespace {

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

}  // namespace

// Only the probe runs in FP32. Its shuffled words are no sample of text, but they show which
// channels are large, which is all that an INT8 copy needs, or rounding to the nearest.
void quantize_decoder(const Context& context, const std::vector<Sample>& samples, bool corrects,
                      Packer& packer) {
  const Config& config = context.checkpoint.config();
  const Probe probe = make_probe(*context.base.tokenizer, config.context_tokens);
  const std::vector<Sample> probes = {{probe.tokens}};
  std::vector<FloatMatrix> probe_streams = embed(context.checkpoint, probes);
  LayerRunner floats(context, std::max(probe_streams.front().rows, kMostSampleTokens));

  const bool has_text = !samples.empty();
  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);
  std::vector<FloatMatrix>& counted = has_text ? streams : probe_streams;
  LayerwiseQuantizer quantizer(packer, has_text ? Rounding::gptq : Rounding::nearest, counted);
  LayerRunner integers(context, kMostSampleTokens);
  std::optional<Corrector> corrector;
  if (has_text && corrects) corrector.emplace(context, samples, streams, packer);

  for (uint32_t index = 0; index < config.layer_count(); ++index) {
    const FloatPart exact = floats.load_decoder_layer(index, probes, probe_streams);
    Activations seen = run_layer(exact, 0, probe_streams.front());
    record_attention(context, index, probe.period, seen, packer.builder);
    if (!has_text) {
      quantizer.quantize_seen(exact, std::move(seen));
      continue;
    }
    FloatPart part = integers.load_integer_layer(index, samples, streams, seen);
    if (corrector) part.groups.pop_back();
    quantizer.quantize_layer(part);
    if (corrector) corrector->finish_layer(index, seen, streams);
  }
  quantizer.quantize_layer(floats.head(counted));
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
