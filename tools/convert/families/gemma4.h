// Gemma 4: Gemma 3, with wider global heads, an embedding for each layer, and late layers that
// share earlier keys and values.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "tools/convert/families/gemma3.h"

namespace thimble::convert {

// transformers saves per_layer_config. Released checkpoints have the two keys that it is made from.
inline void read_gemma4_heads(const JsonConfig& root, Config& config) {
  const bool keys_are_values = root["attention_k_eq_v"] == true;
  for (LayerConfig& layer : config.layers) {
    layer.keys_are_values = keys_are_values && !layer.slides;
    if (layer.slides || root.has("per_layer_config")) continue;
    layer.head_size = root.count("global_head_dim", kMaxDecoderHeadSize, 512);
    if (keys_are_values)
      layer.kv_heads = root.count("num_global_key_value_heads", kMaxHeads, layer.kv_heads);
  }
  const JsonConfig all = root.section("per_layer_config");
  for (const auto& [key, changes] : root["per_layer_config"].items()) {
    uint32_t index = kMaxLayers;
    std::from_chars(key.data(), key.data() + key.size(), index);
    const JsonConfig own = all.section(key.c_str());
    if (index >= config.layer_count() ||
        changes.size() != changes.count("head_dim") + changes.count("num_key_value_heads"))
      all.refuse(key.c_str(), "a layer may set only head_dim and num_key_value_heads");
    LayerConfig& layer = config.layers[index];
    layer.head_size = own.count("head_dim", kMaxDecoderHeadSize, layer.head_size);
    layer.kv_heads = own.count("num_key_value_heads", kMaxHeads, layer.kv_heads);
  }
}

// Each of the last layers attends to the keys and values of the latest layer of its kind before
// them.
inline void read_gemma4_sharing(const JsonConfig& root, Config& config) {
  constexpr const char* kKey = "num_kv_shared_layers";
  const uint32_t layers = config.layer_count();
  const uint32_t first = layers - (root[kKey] == 0 ? 0 : root.count(kKey, layers, 0));
  for (uint32_t index = first; index < layers; ++index) {
    LayerConfig& layer = config.layers[index];
    for (uint32_t owner = 0; owner < first; ++owner) {
      if (config.layers[owner].slides == layer.slides) layer.kv_layer = owner;
    }
    if (!layer.kv_layer) root.refuse(kKey, "some layers would have no keys to share");
    if (root["use_double_wide_mlp"] == true) layer.intermediate_size *= 2;
  }
}

inline void configure_gemma4(const JsonConfig& root, Config& config) {
  configure_gemma(root, config);
  config.value_norm = config.layer_scalars = true;
  // transformers makes the last layer global, whatever the list says.
  config.layers.back().slides = false;
  config.layers.back().window_tokens = 0;
  read_gemma4_heads(root, config);
  read_gemma4_sharing(root, config);
  for (LayerConfig& layer : config.layers) layer.score_scale = std::sqrt(layer.head_size);
  if (root["hidden_size_per_layer_input"] == 0) return;
  config.per_layer_size = root.count("hidden_size_per_layer_input", kMaxColumns, 0);
  root.allow_only("vocab_size_per_layer_input", config.vocabulary);
}

inline Family gemma4() {
  const auto complete = [](const JsonConfig& settings, const Tensors& tensors,
                           nlohmann::json& config) {
    const auto last = [&](const char* key) {
      const nlohmann::json& value = settings[key];
      return value.is_array() && !value.empty() ? value.back() : value;
    };
    config["use_double_wide_mlp"] = last("feed_forward_length") != config["intermediate_size"];
    config["num_global_key_value_heads"] = last("attention.head_count_kv");
    config["attention_k_eq_v"] = std::ranges::any_of(tensors, [&](const auto& entry) {
      const size_t at = entry.first.find(".attn_k.weight");
      return at != std::string::npos &&
             !tensors.contains(entry.first.substr(0, at) + ".attn_v.weight");
    });
  };
  return {
      .model_type = "gemma4_text",
      .wrappers = {"gemma4"},
      .defaults = R"({"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216,
                          "num_hidden_layers": 30, "num_attention_heads": 8, "head_dim": 256,
                          "num_key_value_heads": 4, "max_position_embeddings": 131072,
                          "sliding_window": 512, "hidden_size_per_layer_input": 256,
                          "tie_word_embeddings": true, "rope_theta": 1e6, "rope_parameters": {
                            "full_attention": {"rope_type": "proportional",
                                               "partial_rotary_factor": 0.25}}})",
      .tensor_names = gemma_tensor_names(),
      .configure = configure_gemma4,
      .gguf = {.architecture = "gemma4",
               .settings = {{"final_logit_softcapping", "final_logit_softcapping"},
                            {"attention.key_length", "global_head_dim"},
                            {"attention.key_length_swa", "head_dim"},
                            {"attention.shared_kv_layers", "num_kv_shared_layers"},
                            {"embedding_length_per_layer_input", "hidden_size_per_layer_input"}},
               .tensor_names = {{"per_layer_token_embd", "model.embed_tokens_per_layer"},
                                {"per_layer_model_proj", "model.per_layer_model_projection"},
                                {"per_layer_proj_norm", "model.per_layer_projection_norm"},
                                {"inp_gate", "per_layer_input_gate"},
                                {"proj", "per_layer_projection"},
                                {"post_norm", "post_per_layer_input_norm"}},
               .complete = complete}};
}

}  // namespace thimble::convert
