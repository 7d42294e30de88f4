#include "format/layers.h"

#include <algorithm>

#include "format/model_file.h"

namespace thimble {
namespace {

using Floats = flatbuffers::Vector<float>;

const float* data_of(const Floats* floats) { return floats != nullptr ? floats->data() : nullptr; }

InputTransform input_of(const Floats* scale, NormEpsilon epsilon = {},
                        const Floats* offset = nullptr) {
  return {scale->size(), scale->data(), epsilon.has_value(), epsilon.value_or(0), data_of(offset)};
}

const float* format_2_data_of(const Floats* floats) {
  return kLlamaOnly ? nullptr : data_of(floats);
}

InputTransform mixer_input(const schema::Decoder& decoder, const schema::Layer& layer) {
  return input_of(layer.attention_input_scale(), decoder.norm_epsilon());
}

Linear mixer_output(const schema::Layer& layer) {
  return {layer.output(), input_of(layer.output_input_scale()), data_of(layer.output_bias())};
}

Convolution convolution_of(const schema::Convolution& table) {
  return {table.taps(), table.weights()->size() / table.taps(), table.weights()->data(),
          data_of(table.bias())};
}

// FlatBuffers leaves out a field that has its default. This reads no field, so they need not have
// been verified.
bool has_none_of(const void* table, flatbuffers::voffset_t first, flatbuffers::voffset_t last) {
  for (flatbuffers::voffset_t field = first; field <= last; field += sizeof(field)) {
    if (static_cast<const flatbuffers::Table*>(table)->CheckField(field)) return false;
  }
  return true;
}

bool is_format_1_layer(const schema::Layer* layer) {
  return has_none_of(layer, schema::Layer::VT_SHORT_CONVOLUTION, schema::Layer::VT_OUTPUT_SCALE);
}

}  // namespace

bool is_format_1(const schema::Decoder& decoder) {
  return decoder.head_size() <= kMaxHeadSize &&
         has_none_of(&decoder, schema::Decoder::VT_MORE_ROPE_TABLES,
                     schema::Decoder::VT_PER_LAYER_EMBEDDING) &&
         std::all_of(decoder.layers()->begin(), decoder.layers()->end(), is_format_1_layer);
}

AttentionLayer attention_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  const InputTransform input = mixer_input(decoder, layer);
  return {.cache_layer = shares_kv(layer) ? static_cast<uint32_t>(layer.kv_layer()) : index,
          .query_heads = decoder.query_heads(),
          .kv_heads = own_size(layer.kv_heads(), decoder.kv_heads()),
          .head_size = own_size(layer.head_size(), decoder.head_size()),
          .query = {layer.query(), input, data_of(layer.query_bias())},
          .key = {layer.key(), input, data_of(layer.key_bias())},
          .value = {layer.value(), input, data_of(layer.value_bias())},
          .output = mixer_output(layer),
          .query_norm = data_of(layer.query_norm()),
          .key_norm = data_of(layer.key_norm()),
          .rope_table = kLlamaOnly ? 0 : layer.rope_table(),
          .shares_kv = shares_kv(layer),
          .value_norm = !kLlamaOnly && layer.value_norm(),
          .gate_columns = kLlamaOnly ? 0 : layer.gate_columns(),
          .output_norm = format_2_data_of(layer.mixer_output_norm())};
}

ShortConvolutionLayer short_convolution_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  const schema::ShortConvolution& table = *layer.short_convolution();
  const InputTransform input = mixer_input(decoder, layer);
  return {.before = {table.before(), input, data_of(table.before_bias())},
          .after = {table.after(), input, data_of(table.after_bias())},
          .value = {table.value(), input, data_of(table.value_bias())},
          .convolution = convolution_of(*table.convolution()),
          .output = mixer_output(layer),
          .output_norm = data_of(layer.mixer_output_norm())};
}

DeltaRuleLayer delta_rule_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  const schema::DeltaRule& table = *layer.delta_rule();
  const InputTransform input = mixer_input(decoder, layer);
  return {.key_heads = table.key_heads(),
          .value_heads = table.value_heads(),
          .key_size = table.key_size(),
          .value_size = table.value_size(),
          .qkv = {table.qkv(), input},
          .gate = {table.gate(), input},
          .rates = {table.rates(), input, table.rates_bias()->data()},
          .convolution = convolution_of(*table.convolution()),
          .decay_rates = table.decay_rates()->data(),
          .output = mixer_output(layer),
          .output_norm = data_of(layer.mixer_output_norm())};
}

PerLayerInputLayer per_layer_input_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::PerLayerInput& table = *decoder.layers()->Get(index)->per_layer_input();
  return {.table = decoder.per_layer_embedding()->matrix(),
          .table_scale = decoder.per_layer_embedding()->scale()->data(),
          .projection = {table.projection(), input_of(table.projection_input_scale())},
          .projection_norm = table.projection_norm()->data(),
          .gate = {table.gate(), input_of(table.gate_input_scale())},
          .down = {table.down(), input_of(table.down_input_scale())},
          .activation = decoder.activation(),
          .output_norm = table.output_norm()->data()};
}

FeedForwardLayer feed_forward_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  const InputTransform input = input_of(layer.feed_forward_input_scale(), decoder.norm_epsilon());
  return {.gate = {layer.gate(), input},
          .up = {layer.up(), input},
          .down = {layer.down(), input_of(layer.down_input_scale())},
          .activation = kLlamaOnly ? Activation::silu : decoder.activation(),
          .output_norm = format_2_data_of(layer.feed_forward_output_norm())};
}

RecurrentLayer recurrent_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  if (mixer_of(layer) == Mixer::attention) return {};
  const schema::DeltaRule* rule = layer.delta_rule();
  const Convolution convolution = convolution_of(
      rule != nullptr ? *rule->convolution() : *layer.short_convolution()->convolution());
  if (rule == nullptr) return {convolution.taps - 1, convolution.channels};
  return {convolution.taps - 1, convolution.channels, rule->value_heads(), rule->key_size(),
          rule->value_size()};
}

uint32_t stateful_layers(const schema::Decoder& decoder) {
  uint32_t count = decoder.layers()->size();
  while (shares_kv(*decoder.layers()->Get(count - 1))) --count;
  return count;
}

Linear lm_head_of(const schema::Decoder& decoder) {
  return {decoder.head(), input_of(decoder.head_input_scale(), decoder.norm_epsilon())};
}

VisionLayer vision_layer(const schema::Encoder& encoder, uint32_t index) {
  const schema::EncoderLayer& layer = *encoder.layers()->Get(index);
  const float epsilon = encoder.norm_epsilon();
  return {.index = index,
          .query = linear_of(layer.attention(), layer.query(), epsilon),
          .key = linear_of(layer.attention(), layer.key(), epsilon),
          .value = linear_of(layer.attention(), layer.value(), epsilon),
          .output = linear_of(layer.attended(), layer.output()),
          .up = linear_of(layer.feed_forward(), layer.up(), epsilon),
          .down = linear_of(layer.hidden(), layer.down())};
}

VisionLayer vision_layer(const schema::Stack& stack, uint32_t index) {
  const schema::Block& block = *stack.blocks()->Get(index);
  const float epsilon = stack.norm_epsilon();
  return {.index = index,
          .query = linear_of(block.attention(), epsilon),
          .output = linear_of(block.output()),
          .up = linear_of(block.up(), epsilon),
          .down = linear_of(block.down()),
          .query_norm = layer_norm_of(block.query_norm(), epsilon),
          .key_norm = layer_norm_of(block.key_norm(), epsilon),
          .fused = true,
          .subtracts_mean = true,
          .exact_gelu = true};
}

LayerNorm layer_norm_of(const schema::LayerNorm* norm, float epsilon) {
  if (norm == nullptr) return {};
  return {norm->weight()->size(), norm->weight()->data(), norm->bias()->data(), epsilon};
}

Linear linear_of(const schema::InputScale* input, const schema::Linear* linear,
                 NormEpsilon epsilon) {
  return {linear->matrix(), input_of(input->scale(), epsilon, input->offset()),
          linear->bias()->data()};
}

Linear linear_of(const schema::LinearLayer* layer, NormEpsilon epsilon) {
  return {layer->matrix(), input_of(layer->scale(), epsilon, layer->offset()),
          layer->bias()->data()};
}

}  // namespace thimble
