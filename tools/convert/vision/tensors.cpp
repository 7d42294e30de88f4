#include "tools/convert/vision/tensors.h"

#include <fmt/core.h>

namespace thimble::convert {

std::string bias_name(const std::string& weight_name) {
  return weight_name.substr(0, weight_name.rfind('.')) + ".bias";
}

Stage patch_stage(const EncoderConfig& config) {
  return {"",
          config.tile.patch_bytes(),
          {{"model.vision_model.embeddings.patch_embedding.weight", config.width}}};
}

Stage position_stage(const EncoderConfig& config) {
  return {"",
          config.width,
          {{"model.vision_model.embeddings.position_embedding.weight", config.tile.patches()}}};
}

std::array<Stage, kStageCount> encoder_stages(const EncoderConfig& config, uint32_t layer) {
  const auto name = [&](const char* part) {
    return fmt::format("model.vision_model.encoder.layers.{}.{}.weight", layer, part);
  };
  const uint32_t width = config.width;
  return {{
      {name("layer_norm1"),
       width,
       {{name("self_attn.q_proj"), width},
        {name("self_attn.k_proj"), width},
        {name("self_attn.v_proj"), width}}},
      {"", width, {{name("self_attn.out_proj"), width}}},
      {name("layer_norm2"), width, {{name("mlp.fc1"), config.hidden_width}}},
      {"", config.hidden_width, {{name("mlp.fc2"), width}}},
  }};
}

Stage connector_stage(const EncoderConfig& config, uint32_t decoder_width) {
  return {"model.vision_model.post_layernorm.weight",
          config.tile.token_patches() * config.width,
          {{"model.connector.modality_projection.proj.weight", decoder_width}}};
}

}  // namespace thimble::convert
