// Granite: Llama, with four scalars that all fold into the model's tables.
#pragma once

#include <cmath>

#include "format/model_file.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

inline void configure_granite(const JsonConfig& root, Config& config) {
  read_attention_bias(root, config);
  config.embedding_scale = read_scale(root, "embedding_multiplier");
  config.residual_scale = read_scale(root, "residual_multiplier");
  config.logit_scale = 1 / read_scale(root, "logits_scaling");
  for (LayerConfig& layer : config.layers) {
    layer.score_scale = read_scale(root, "attention_multiplier") * std::sqrt(layer.head_size);
    layer.has_rope = root["position_embedding_type"] == "rope";
  }
}

inline Family granite() {
  const auto complete = [](const JsonConfig& settings, const Tensors& /*tensors*/,
                           nlohmann::json& config) {
    if (settings["rope.scaling.finetuned"] == false) config["position_embedding_type"] = "nope";
  };
  return {.model_type = "granite",
          .defaults = R"({"max_position_embeddings": 2048, "position_embedding_type": "rope"})",
          .configure = configure_granite,
          .gguf = {.architecture = "granite",
                   .interleaves = true,
                   .settings = {{"embedding_scale", "embedding_multiplier"},
                                {"residual_scale", "residual_multiplier"},
                                {"attention.scale", "attention_multiplier"},
                                {"logit_scale", "logits_scaling"}},
                   .complete = complete}};
}

// The dense models of Granite 4 share their type with those that have Mamba layers and experts.
inline Family granite4() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    const nlohmann::json& types = list_of_layers(root, "layer_types", config);
    for (uint32_t index = 0; index < config.layer_count(); ++index) {
      if (types.is_null() || (types[index] != "attention" && types[index] != kFullAttention))
        root.refuse("layer_types", kNoMamba);
      config.layers[index].intermediate_size = root.count("shared_intermediate_size", kMaxColumns);
    }
    configure_granite(root, config);
  };
  return {.model_type = "granitemoehybrid",
          .defaults = R"({"max_position_embeddings": 2048, "intermediate_size": 11008,
                          "shared_intermediate_size": 1024, "num_local_experts": 8})",
          .tensor_names = {{"shared_mlp", "mlp"},
                           {"input_linear", "gate_up_proj"},
                           {"output_linear", "down_proj"}},
          .configure = configure};
}

}  // namespace thimble::convert
