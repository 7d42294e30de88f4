#include "tests/support/tiny_families.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace thimble::testing {
namespace {

constexpr uint32_t kTinyKeyHeads = 2;
constexpr uint32_t kTinyValueHeads = 4;
constexpr uint32_t kTinyKeySize = 32;
constexpr uint32_t kTinyValueSize = 16;
constexpr uint32_t kTinyPerLayerSize = 24;

uint32_t taps_of(const TinyShape& shape) { return shape.family == "lfm3" ? 7 : 4; }

uint32_t own_kv_layers(const TinyShape& shape) {
  if (shape.family != "gemma4" || shape.layers < 4) return shape.layers;
  return shape.layers > 4 ? 4 : 2;
}

std::string_view layer_type(const TinyShape& shape, uint32_t layer) {
  const std::string_view family = shape.family;
  if (family == "lfm3") return std::array{"conv", "sliding_attention", "full_attention"}[layer % 3];
  if (family == "smollm3" || layer % 2 == 1 || (family == "gemma4" && layer + 1 == shape.layers))
    return "full_attention";
  if (family == "lfm2") return "conv";
  return family == "qwen3_5" ? "linear_attention" : "sliding_attention";
}

// It uses Llama's names wherever the converter takes them too.
class LayerAdapter {
 public:
  LayerAdapter(const TinyShape& shape, uint32_t layer, std::mt19937& random, TinyWeights& weights)
      : shape_(shape),
        layer_(layer),
        hidden_(shape.hidden_size),
        root_("model.layers." + std::to_string(layer) + "."),
        random_(random),
        weights_(weights) {}

  void adapt() {
    if (shape_.family == "smollm3") return;
    std::erase_if(weights_,
                  [&](const auto& entry) { return entry.first.starts_with(root_ + "self_attn."); });
    const std::string_view type = layer_type(shape_, layer_);
    if (type == "conv") {
      convolution();
    } else if (type == "linear_attention") {
      delta_rule();
    } else {
      attention(shape_.head_size * (shape_.family == "gemma4" && type == "full_attention" ? 2 : 1));
    }
    if (shape_.family == "lfm3") {
      norm("post_operator_norm", hidden_);
      norm("post_ffn_norm", hidden_);
    }
    if (shape_.family.starts_with("lfm")) {
      weights_[root_ + "mlp.w1.weight"] = weights_.extract(root_ + "mlp.gate_proj.weight").mapped();
    }
    if (shape_.family.starts_with("gemma")) {
      norm("pre_feedforward_layernorm", hidden_);
      norm("post_feedforward_layernorm", hidden_);
    }
    if (shape_.family != "gemma4") return;
    matrix("per_layer_input_gate", kTinyPerLayerSize, hidden_);
    matrix("per_layer_projection", hidden_, kTinyPerLayerSize);
    norm("post_per_layer_input_norm", hidden_);
    vector("layer_scalar", 1, 0.8F, 0.1F);
  }

 private:
  void vector(const std::string& name, uint32_t size, float mean, float deviation) {
    weights_[root_ + name] = random_matrix(random_, 1, size, mean, deviation);
  }
  void norm(const std::string& name, uint32_t size, float mean = 1) {
    vector(name + ".weight", size, mean, 0.2F * mean);
  }
  void matrix(const std::string& name, uint32_t rows, uint32_t columns) {
    weights_[root_ + name + ".weight"] =
        random_matrix(random_, rows, columns, 0, 1 / std::sqrt(static_cast<float>(columns)));
  }

  void attention(uint32_t size) {
    const uint32_t queries = shape_.query_heads * size;
    matrix("self_attn.q_proj", shape_.family == "qwen3_5" ? 2 * queries : queries, hidden_);
    matrix("self_attn.o_proj", hidden_, queries);
    // Gemma 4 does not scale its scores down.
    norm("self_attn.q_norm", size, shape_.family == "gemma4" ? 0.25F : 1);
    if (shape_.family == "lfm3") matrix("self_attn.g_proj", shape_.query_heads, hidden_);
    if (layer_ >= own_kv_layers(shape_)) return;
    matrix("self_attn.k_proj", shape_.kv_heads * size, hidden_);
    matrix("self_attn.v_proj", shape_.kv_heads * size, hidden_);
    norm("self_attn.k_norm", size);
  }

  void convolution() {
    matrix("conv.in_proj", 3 * hidden_, hidden_);
    matrix("conv.conv", hidden_, taps_of(shape_));
    matrix("conv.out_proj", hidden_, hidden_);
    vector("conv.in_proj.bias", 3 * hidden_, 0, 0.2F);
    vector("conv.conv.bias", hidden_, 0, 0.2F);
    vector("conv.out_proj.bias", hidden_, 0, 0.2F);
  }

  void delta_rule() {
    const uint32_t values = kTinyValueHeads * kTinyValueSize;
    const uint32_t channels = 2 * kTinyKeyHeads * kTinyKeySize + values;
    matrix("linear_attn.in_proj_qkv", channels, hidden_);
    matrix("linear_attn.in_proj_z", values, hidden_);
    matrix("linear_attn.in_proj_b", kTinyValueHeads, hidden_);
    matrix("linear_attn.in_proj_a", kTinyValueHeads, hidden_);
    matrix("linear_attn.conv1d", channels, taps_of(shape_));
    matrix("linear_attn.out_proj", hidden_, values);
    norm("linear_attn.norm", kTinyValueSize);
    vector("linear_attn.A_log", kTinyValueHeads, -4, 1);  // So the state lasts for tens of tokens.
    vector("linear_attn.dt_bias", kTinyValueHeads, 0, 0.5F);
  }

  const TinyShape& shape_;
  uint32_t layer_;
  uint32_t hidden_;
  std::string root_;
  std::mt19937& random_;
  TinyWeights& weights_;
};

}  // namespace

void adapt_config(const TinyShape& shape, nlohmann::json& config) {
  if (std::ranges::count(kTinyFamilies, shape.family) == 0)
    throw std::invalid_argument("there is no tiny model of that family");
  const bool has_wrapper = shape.family.starts_with("gemma") || shape.family == "qwen3_5";
  config["model_type"] = std::string(shape.family) + (has_wrapper ? "_text" : "");
  for (uint32_t layer = 0; layer < shape.layers; ++layer)
    config["layer_types"].push_back(layer_type(shape, layer));
  // Each family reads only its own.
  config.update({{"sliding_window", shape.window_tokens},
                 {"no_rope_layer_interval", 2},
                 {"block_auto_adjust_ff_dim", false},
                 {"conv_L_cache", taps_of(shape)},
                 {"conv_bias", true},
                 {"query_pre_attn_scalar", shape.head_size},
                 {"rope_local_base_freq", 1000},
                 {"linear_num_key_heads", kTinyKeyHeads},
                 {"linear_num_value_heads", kTinyValueHeads},
                 {"linear_key_head_dim", kTinyKeySize},
                 {"linear_value_head_dim", kTinyValueSize},
                 {"global_head_dim", 2 * shape.head_size},
                 {"num_kv_shared_layers", shape.layers - own_kv_layers(shape)},
                 {"hidden_size_per_layer_input", kTinyPerLayerSize}});
  if (shape.family == "gemma4") config["final_logit_softcapping"] = 8;
}

void adapt_weights(const TinyShape& shape, TinyWeights& weights) {
  std::mt19937 random(shape.seed + 1);
  for (uint32_t layer = 0; layer < shape.layers; ++layer)
    LayerAdapter(shape, layer, random, weights).adapt();
  if (shape.family == "gemma4") {
    const uint32_t columns = shape.layers * kTinyPerLayerSize;
    weights["model.embed_tokens_per_layer.weight"] =
        random_matrix(random, shape.vocabulary, columns, 0, 0.2F);
    weights["model.per_layer_model_projection.weight"] =
        random_matrix(random, columns, shape.hidden_size, 0, 0.5F);
    weights["model.per_layer_projection_norm.weight"] =
        random_matrix(random, 1, kTinyPerLayerSize, 1, 0.2F);
  }
  if (shape.family != "gemma3" && shape.family != "qwen3_5") return;
  for (auto& [name, matrix] : weights) {
    if (!name.ends_with("norm.weight") || name.ends_with("linear_attn.norm.weight")) continue;
    for (float& value : matrix.values) value -= 1;
  }
}

}  // namespace thimble::testing
