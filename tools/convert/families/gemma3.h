// Gemma 3: norms around both blocks, GELU, and five sliding layers to each global one.
#pragma once

#include <cmath>

#include "format/model_file.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

inline void configure_gemma(const JsonConfig& root, Config& config) {
  root.allow_only("hidden_activation", "gelu_pytorch_tanh");
  root.allow_only("attn_logit_softcapping", nullptr);
  // "vision" lets only a picture's tokens look ahead.
  if (root["use_bidirectional_attention"] != "vision")
    root.allow_only("use_bidirectional_attention", false);
  read_attention_bias(root, config);
  config.activation = Activation::gelu;
  config.head_norms = config.output_norms = config.two_ropes = true;
  config.embedding_scale = static_cast<float>(std::sqrt(config.hidden_size));
  config.logit_cap = static_cast<float>(root.number("final_logit_softcapping", 1, 0));
  const uint32_t period = root.count("sliding_window_pattern", kMaxLayers, 6);
  read_layer_types(root, config, {kFullAttention, kSlidingAttention}, [=](uint32_t index) {
    return (index + 1) % period != 0 ? kSlidingAttention : kFullAttention;
  });
}

inline Renamings gemma_tensor_names() {
  return {{"post_attention_layernorm", "mixer_output_norm"},
          {"pre_feedforward_layernorm", "post_attention_layernorm"},
          {"post_feedforward_layernorm", "mlp_output_norm"},
          {"layer_scalar", "layer_output_scale.weight"}};
}

inline Family gemma3() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    configure_gemma(root, config);
    config.norms_from_one = true;
    for (LayerConfig& layer : config.layers) {
      const double divisor = root.number("query_pre_attn_scalar", 1, layer.head_size);
      layer.score_scale = std::sqrt(layer.head_size / divisor);
    }
  };
  // GGUF files leave out the scalar. It is the head size, but in the 27B model, which has 62
  // layers.
  const auto complete = [](const JsonConfig& settings, const Tensors& /*tensors*/,
                           nlohmann::json& config) {
    config["query_pre_attn_scalar"] = nullptr;
    if (settings["block_count"] == 62) {
      config["query_pre_attn_scalar"] = settings.count("embedding_length", kMaxColumns) /
                                        settings.count("attention.head_count", kMaxHeads);
    }
    if (!settings.has("attention.sliding_window")) config["sliding_window_pattern"] = 1U;
  };
  return {.model_type = "gemma3_text",
          .wrappers = {"gemma3"},
          .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
                          "num_hidden_layers": 26, "num_attention_heads": 8, "head_dim": 256,
                          "num_key_value_heads": 4, "max_position_embeddings": 131072,
                          "query_pre_attn_scalar": 256, "sliding_window": 4096,
                          "rope_theta": 1e6, "tie_word_embeddings": true})",
          .tensor_names = gemma_tensor_names(),
          .configure = configure,
          .gguf = {.architecture = "gemma3",
                   .settings = {{"final_logit_softcapping", "final_logit_softcapping"}},
                   .complete = complete}};
}

}  // namespace thimble::convert
