#include "tools/convert/families/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "format/model_file.h"

namespace thimble::convert {
namespace {

std::string decoder_root(const Config& config) {
  return config.encoder ? "model.text_model." : "model.";
}

void multiply(std::vector<float>& values, double factor) {
  for (float& value : values) value *= static_cast<float>(factor);
}

class LayerMapper {
 public:
  LayerMapper(const Config& config, TensorMapper& mapper, schema::LayerT& out)
      : config_(config),
        layer_(config.layers[mapper.layer]),
        hidden_(config.hidden_size),
        root_(layer_root(config, mapper.layer)),
        mapper_(mapper),
        out_(out) {}

  void map() {
    mapper_.add_group(hidden_, &out_.attention_input_scale);
    mapper_.add_rms_norm(root_ + "input_layernorm");
    switch (layer_.mixer) {
      case Mixer::attention: attention(); break;
      case Mixer::short_convolution: short_convolution(); break;
      case Mixer::delta_rule: delta_rule(); break;
    }
    feed_forward();
    for (auto* table : {&out_.output_input_scale, &out_.output_bias, &out_.down_input_scale})
      multiply(*table, config_.residual_scale);
    if (config_.output_norms) {
      out_.mixer_output_norm = vector("mixer_output_norm.weight", hidden_);
      out_.feed_forward_output_norm = vector("mlp_output_norm.weight", hidden_);
    }
    if (config_.per_layer_size != 0) per_layer_input();
    if (config_.layer_scalars) out_.output_scale = vector("layer_output_scale.weight", 1).front();
  }

 private:
  std::vector<float> vector(const std::string& name, uint32_t size) const {
    return read_vector(mapper_.tensors, root_ + name, {size});
  }

  // It joins the latest group.
  SourceMatrix& linear(const std::string& name, uint32_t rows, uint32_t& index,
                       std::vector<float>* bias = nullptr) {
    LinearGroup& group = mapper_.map.groups.back();
    mapper_.add_matrix(root_ + name, {rows, group.columns}, index, bias);
    return group.matrices.back();
  }

  void mixer_output(const std::string& name, uint32_t columns, bool has_bias) {
    mapper_.add_group(columns, &out_.output_input_scale);
    linear(name, hidden_, out_.output, has_bias ? &out_.output_bias : nullptr);
  }

  void attention() {
    const uint32_t queries = config_.query_heads * layer_.head_size;
    const uint32_t keys = layer_.kv_heads * layer_.head_size;
    const auto bias = [&](std::vector<float>& table) {
      return config_.qkv_bias ? &table : nullptr;
    };
    out_.gate_columns = config_.gate_columns(layer_);
    out_.window_tokens = layer_.window_tokens;
    linear("self_attn.q_proj", queries + out_.gate_columns, out_.query, bias(out_.query_bias));
    if (config_.head_norms) out_.query_norm = vector("self_attn.q_norm.weight", layer_.head_size);
    if (!layer_.kv_layer) {
      linear("self_attn.k_proj", keys, out_.key, bias(out_.key_bias));
      linear("self_attn.v_proj", keys, out_.value, bias(out_.value_bias));
      if (config_.head_norms) out_.key_norm = vector("self_attn.k_norm.weight", layer_.head_size);
      out_.value_norm = config_.value_norm;
      out_.retrieval_scores.assign(layer_.kv_heads, 1);
    }
    mixer_output("self_attn.o_proj", queries, config_.output_bias);
  }

  // The checkpoint has a row for each channel, and the model one for each tap.
  void convolution(const std::string& name, uint32_t channels, schema::ConvolutionT& out) const {
    const uint32_t taps = config_.convolution_taps;
    const std::vector<float> weights =
        read_vector(mapper_.tensors, root_ + name + ".weight",
                    config_.from_gguf ? Shape{channels, taps} : Shape{channels, 1, taps});
    out.taps = taps;
    for (size_t at = 0; at < weights.size(); ++at)
      out.weights.push_back(weights[at % channels * taps + at / channels]);
    if (config_.convolution_bias) out.bias = vector(name + ".bias", channels);
  }

  void short_convolution() {
    schema::ShortConvolutionT& out = make_table(out_.short_convolution);
    const bool biased = config_.convolution_bias;
    linear("conv.in_proj_b", hidden_, out.before, biased ? &out.before_bias : nullptr);
    linear("conv.in_proj_x", hidden_, out.value, biased ? &out.value_bias : nullptr);
    linear("conv.in_proj_c", hidden_, out.after, biased ? &out.after_bias : nullptr);
    convolution("conv.conv", hidden_, make_table(out.convolution));
    mixer_output("conv.o_proj", hidden_, biased);
  }

  void delta_rule() {
    const DeltaRuleConfig& rule = config_.delta_rule;
    schema::DeltaRuleT& out = make_table(out_.delta_rule);
    out.key_heads = rule.key_heads;
    out.value_heads = rule.value_heads;
    out.key_size = rule.key_size;
    out.value_size = rule.value_size;
    linear("linear_attn.in_proj_qkv", rule.qkv_columns(), out.qkv);
    linear("linear_attn.in_proj_z", rule.value_columns(), out.gate);
    // It is tiny, and an error in a rate compounds from token to token.
    linear("linear_attn.in_proj_ba", 2 * rule.value_heads, out.rates).never_int4 = true;
    out.rates_bias = vector("linear_attn.dt_proj.bias", rule.value_heads);
    out.rates_bias.insert(out.rates_bias.begin(), rule.value_heads, 0);
    out.decay_rates = vector("linear_attn.decay_rates", rule.value_heads);
    convolution("linear_attn.conv1d", rule.qkv_columns(), make_table(out.convolution));
    mixer_output("linear_attn.o_proj", rule.value_columns(), false);
    out_.output_input_scale =
        repeated(vector("linear_attn.norm.weight", rule.value_size), rule.value_columns());
  }

  void feed_forward() {
    mapper_.add_group(hidden_, &out_.feed_forward_input_scale);
    mapper_.add_rms_norm(root_ + "post_attention_layernorm");
    linear("mlp.gate_proj", layer_.intermediate_size, out_.gate);
    linear("mlp.up_proj", layer_.intermediate_size, out_.up);
    mapper_.add_group(layer_.intermediate_size, &out_.down_input_scale);
    linear("mlp.down_proj", hidden_, out_.down);
  }

  void per_layer_input() {
    const uint32_t size = config_.per_layer_size;
    schema::PerLayerInputT& out = make_table(out_.per_layer_input);
    mapper_.add_group(hidden_, &out.projection_input_scale);
    multiply(out.projection_input_scale, 1 / std::sqrt(hidden_));
    linear("per_layer_model_projection", size, out.projection);
    out.projection_norm =
        read_vector(mapper_.tensors, "model.per_layer_projection_norm.weight", {size});
    multiply(out.projection_norm, 1 / std::numbers::sqrt2);
    mapper_.add_group(hidden_, &out.gate_input_scale);
    linear("per_layer_input_gate", size, out.gate);
    mapper_.add_group(size, &out.down_input_scale);
    linear("per_layer_projection", hidden_, out.down);
    out.output_norm = vector("post_per_layer_input_norm.weight", hidden_);
  }

  const Config& config_;
  const LayerConfig& layer_;
  uint32_t hidden_;
  std::string root_;
  TensorMapper& mapper_;
  schema::LayerT& out_;
};

std::vector<uint32_t> with_owners(const Config& config, LayerRange layers) {
  std::set<uint32_t> indices;
  for (uint32_t index = layers.first; index < layers.end; ++index)
    indices.insert({index, config.layers[index].kv_layer.value_or(index)});
  return {indices.begin(), indices.end()};
}

// The decoder has the largest of each size, and the RoPE table of its first layer with such heads.
void set_sizes(const Config& config, const std::vector<uint32_t>& indices, schema::DecoderT& out) {
  for (const uint32_t index : indices) {
    const LayerConfig& layer = config.layers[index];
    out.intermediate_size = std::max(out.intermediate_size, layer.intermediate_size);
    out.kv_heads = std::max(out.kv_heads, layer.kv_heads);
    out.head_size = std::max(out.head_size, layer.head_size);
  }
  const auto first = std::ranges::find_if(indices, [&](uint32_t index) {
    const LayerConfig& layer = config.layers[index];
    return layer.mixer == Mixer::attention && layer.head_size == out.head_size;
  });
  if (first != indices.end()) out.rope_frequencies = config.layers[*first].rope.frequencies;
  out.rope_frequencies.resize(out.head_size / 2);
}

uint32_t find_or_add_rope_table(const std::vector<uint64_t>& frequencies, schema::DecoderT& out) {
  if (frequencies == out.rope_frequencies) return 0;
  auto& tables = out.more_rope_tables;
  const auto at = static_cast<uint32_t>(
      std::ranges::find(tables, frequencies, &schema::RopeTableT::frequencies) - tables.begin());
  if (at == tables.size()) make_table(tables.emplace_back()).frequencies = frequencies;
  return at + 1;
}

// A layer states only what differs from the decoder's, so that it stays format 1 if it can.
void map_layers(const Config& config, const std::vector<uint32_t>& indices, TensorMapper& mapper,
                schema::DecoderT& decoder) {
  const auto unless_largest = [](uint32_t size, uint32_t largest) {
    return size == largest ? 0 : size;
  };
  mapper.role = Role::decoder_layer;
  for (const uint32_t index : indices) {
    const LayerConfig& layer = config.layers[mapper.layer = index];
    schema::LayerT& out = make_table(decoder.layers.emplace_back());
    LayerMapper(config, mapper, out).map();
    out.intermediate_size = unless_largest(layer.intermediate_size, decoder.intermediate_size);
    if (layer.mixer != Mixer::attention) continue;
    out.kv_heads = unless_largest(layer.kv_heads, decoder.kv_heads);
    out.head_size = unless_largest(layer.head_size, decoder.head_size);
    out.rope_table = find_or_add_rope_table(layer.rope.frequencies, decoder);
    if (layer.kv_layer)
      out.kv_layer =
          static_cast<int32_t>(std::ranges::find(indices, *layer.kv_layer) - indices.begin());
  }
}

// A model of only some layers has a smaller table, which must stay unpacked.
void map_per_layer_embedding(const Config& config, TensorMapper& mapper,
                             schema::DecoderT& decoder) {
  schema::PerLayerEmbeddingT& out = make_table(decoder.per_layer_embedding);
  const uint32_t size = config.per_layer_size;
  mapper.role = Role::per_layer_embedding;
  LinearGroup& group = mapper.add_group(size, &out.scale);
  multiply(out.scale, std::sqrt(size / 2.0));
  expect_tensor(mapper.tensors, kPerLayerEmbeddingName,
                {config.vocabulary * config.layer_count(), size});
  const auto rows = static_cast<uint32_t>(config.vocabulary * decoder.layers.size());
  group.matrices.push_back({kPerLayerEmbeddingName, rows, &out.matrix});
}

}  // namespace

std::string embedding_name(const Config& config) {
  return decoder_root(config) + "embed_tokens.weight";
}

std::string layer_root(const Config& config, uint32_t index) {
  return fmt::format("{}layers.{}.", decoder_root(config), index);
}

void map_decoder(const Config& config, LayerRange layers, TensorMapper& mapper) {
  schema::ModelT& model = mapper.map.model;
  model.architecture = config.family->model_type;
  if (std::ranges::count(kArchitectures, model.architecture) == 0)
    model.family = std::exchange(model.architecture, kArchitectures.front());
  schema::DecoderT& out = make_table(model.decoder);
  const std::vector<uint32_t> indices = with_owners(config, layers);
  set_sizes(config, indices, out);
  out.hidden_size = config.hidden_size;
  out.query_heads = config.query_heads;
  out.vocabulary = config.vocabulary;
  out.context_tokens = config.context_tokens;
  out.norm_epsilon = config.norm_epsilon;
  out.attention_scale = config.attention_scale;
  out.activation = config.activation;
  out.logit_cap = config.logit_cap;

  // A tied embedding goes after the layers, because it is read whole only as the head.
  const std::string root = decoder_root(config);
  const Shape vocabulary = {config.vocabulary, config.hidden_size};
  if (!config.tied) {
    mapper.role = Role::vocabulary;
    mapper.add_group(config.hidden_size, &out.embedding_scale);
    mapper.add_matrix(root + "embed_tokens", vocabulary, out.embedding);
  }
  out.embedding_scale.assign(config.hidden_size, config.embedding_scale);
  map_layers(config, indices, mapper, out);

  mapper.role = Role::vocabulary;
  mapper.layer = layers.end;
  LinearGroup& head = mapper.add_group(config.hidden_size, &out.head_input_scale);
  mapper.add_rms_norm(root + "norm");
  multiply(out.head_input_scale, config.logit_scale);
  mapper.add_matrix(config.tied ? root + "embed_tokens" : "lm_head", vocabulary, out.head);
  if (config.tied) {
    head.tied_index = &out.embedding;
    head.tied_scale = &out.embedding_scale;
  }
  if (config.per_layer_size != 0) map_per_layer_embedding(config, mapper, out);
}

}  // namespace thimble::convert
