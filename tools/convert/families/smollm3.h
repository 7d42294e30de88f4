// SmolLM3: Llama, with no RoPE in every fourth layer.
#pragma once

#include "format/model_file.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

inline Family smollm3() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    read_attention_bias(root, config);
    // Despite its name, the list has 1 where RoPE is on.
    const nlohmann::json& listed = list_of_layers(root, "no_rope_layers", config);
    const uint32_t interval = root.count("no_rope_layer_interval", kMaxLayers, 4);
    for (uint32_t index = 0; index < config.layer_count(); ++index) {
      config.layers[index].has_rope = listed.is_null()
                                          ? (index + 1) % interval != 0
                                          : listed[index] != 0 && listed[index] != false;
    }
    read_layer_types(root, config, {kFullAttention, kSlidingAttention}, [&](uint32_t index) {
      const bool slides = root["use_sliding_window"] == true && !config.layers[index].has_rope;
      return slides ? kSlidingAttention : kFullAttention;
    });
  };
  return {.model_type = "smollm3",
          .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 4,
                          "rope_theta": 2e6, "tie_word_embeddings": true})",
          .configure = configure,
          .gguf = {.architecture = "smollm3",
                   .interleaves = true,
                   .settings = {{"attention.rope_pattern", "no_rope_layers"}}}};
}

}  // namespace thimble::convert
