#include "runtime/models/decoder/decoder_layer.h"

#include <algorithm>

#include "runtime/layers/delta_rule.h"
#include "runtime/layers/feed_forward.h"
#include "runtime/layers/per_layer_input.h"
#include "runtime/layers/residual.h"
#include "runtime/layers/self_attention.h"
#include "runtime/layers/short_convolution.h"

namespace thimble {
namespace {

constexpr uint32_t kPlannedMixerLanes = 8;

// Calls visit(mixer) with the layer's own kind. runtime/layers/mixer.h has what they share.
template <class Visit>
auto visit_mixer(const schema::Decoder& decoder, uint32_t index, const Visit& visit) {
  if constexpr (!kLlamaOnly) {
    const Mixer kind = mixer_of(decoder, index);
    if (kind == Mixer::short_convolution) return visit(short_convolution_layer(decoder, index));
    if (kind == Mixer::delta_rule) return visit(delta_rule_layer(decoder, index));
  }
  return visit(attention_layer(decoder, index));
}

BlockOutput mixer_output(const schema::Decoder& decoder, uint32_t index) {
  return visit_mixer(decoder, index, [](const auto& mixer) {
    return BlockOutput{mixer.output, mixer.output_norm};
  });
}

}  // namespace

LayerSizes::LayerSizes(const ModelFile& model, uint32_t batch_tokens) {
  const schema::Decoder& decoder = model.decoder();
  const uint32_t hidden_size = decoder.hidden_size();
  for (uint32_t index = 0; index < decoder.layers()->size(); ++index) {
    const uint32_t projections = visit_mixer(decoder, index, [&](const auto& mixer) {
      for (const Linear* linear : linears_of(mixer)) {
        if (linear != nullptr) add(model, *linear, batch_tokens);
      }
      return projection_columns(mixer);
    });
    const BlockOutput output = mixer_output(decoder, index);
    const FeedForwardLayer feed_forward = feed_forward_layer(decoder, index);
    for (const Linear* linear :
         {&output.linear, &feed_forward.gate, &feed_forward.up, &feed_forward.down})
      add(model, *linear, batch_tokens);
    held_columns = std::max(held_columns, round_up(projections, kUnitColumns));
    scratch_columns = std::max({scratch_columns, output.linear.input.columns + projections,
                                output.scratch_columns(hidden_size),
                                thimble::scratch_columns(feed_forward, hidden_size)});
    if constexpr (kLlamaOnly) continue;

    if (mixer_of(decoder, index) == Mixer::delta_rule) {
      const DeltaRuleLayer rule = delta_rule_layer(decoder, index);
      mixer_lane_bytes = std::max(mixer_lane_bytes, lane_bytes(rule));
      mixer_lanes = std::max(mixer_lanes, std::min(rule.key_heads, kPlannedMixerLanes));
    }
    if (has_per_layer_inputs(decoder)) {
      const PerLayerInputLayer input = per_layer_input_layer(decoder, index);
      for (const Linear* linear : {&input.projection, &input.gate, &input.down})
        add(model, *linear, batch_tokens);
      scratch_columns = std::max(scratch_columns, thimble::scratch_columns(input, hidden_size));
    }
  }
  add(model, lm_head_of(decoder), batch_tokens);
}

void LayerSizes::add(const ModelFile& model, const Linear& linear, uint32_t batch_tokens) {
  matmul.add(model, linear.matrix, batch_tokens);
  matrix_bytes += model.matrix(linear.matrix).bytes();
  if (linear.matrix == model.decoder().embedding()) multiplies_by_embedding = true;
}

void LayerPass::run_mixer(uint32_t index, Rows held) const {
  const schema::Decoder& decoder = matmul.model().decoder();
  matmul.engine().tap.show({Site::layer_input, x, batch.tokens, decoder.hidden_size(), index});
  visit_mixer(decoder, index, [&](const auto& mixer) {
    const Rows beside = scratch.from_column(mixer.output.input.columns);
    const MixerRows rows{index, held.values != nullptr ? held : beside, scratch};
    project(matmul, mixer, x, batch.tokens, rows);
    if (kHasPipeline && lane != nullptr) lane->await_turn();
    mix(matmul.engine(), mixer, batch, rows);
    if (kHasPipeline && lane != nullptr) lane->end_turn();
  });
}

void LayerPass::finish_layer(uint32_t index) const {
  const schema::Decoder& decoder = matmul.model().decoder();
  const Engine& engine = matmul.engine();
  add_output(matmul, Operation::output, mixer_output(decoder, index), scratch, x, batch.tokens);
  add_feed_forward(matmul, feed_forward_layer(decoder, index), x, batch.tokens, scratch);
  if constexpr (!kLlamaOnly) {
    if (has_per_layer_inputs(decoder))
      add_per_layer_input(matmul, index, batch, embeddings, x, scratch);
    if (const float scale = output_scale(decoder, index); scale != 1) {
      for_each_token(engine, batch.tokens, [&](uint32_t token) {
        engine.kernels.rescale(x[token], decoder.hidden_size(), scale, nullptr);
      });
    }
  }
  engine.tap.show({Site::layer_output, x, batch.tokens, decoder.hidden_size(), index});
}

uint32_t mixed_columns(const schema::Decoder& decoder, uint32_t index) {
  return mixer_output(decoder, index).linear.input.columns;
}

void accept_recurrent(Engine& engine, const schema::Decoder& decoder, uint32_t index,
                      const SequenceState& state, Rows held, uint32_t tokens) {
  const Mixer kind = mixer_of(decoder, index);
  if (kind == Mixer::short_convolution)
    accept(short_convolution_layer(decoder, index), state.recurrent(index), held, tokens);
  if (kind == Mixer::delta_rule)
    accept(engine, delta_rule_layer(decoder, index), state.recurrent(index), held, tokens);
}

}  // namespace thimble
