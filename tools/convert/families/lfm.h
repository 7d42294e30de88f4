// LFM2, LFM2.5 and LFM3: gated short convolutions in most layers, and attention in the rest.
#pragma once

#include <algorithm>
#include <cmath>

#include "format/model_file.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

inline void configure_lfm(const JsonConfig& root, Config& config) {
  config.head_norms = true;
  config.norm_epsilon = static_cast<float>(root.number("norm_eps", 0));
  config.convolution_taps = root.count("conv_L_cache", kMaxTaps);
  config.convolution_bias = root["conv_bias"] == true;
}

inline Renamings lfm_tensor_names() {
  return {{"embedding_norm", "norm"},
          {"operator_norm", "input_layernorm"},
          {"ffn_norm", "post_attention_layernorm"},
          {"post_operator_norm", "mixer_output_norm"},
          {"post_ffn_norm", "mlp_output_norm"},
          {"q_layernorm", "q_norm"},
          {"k_layernorm", "k_norm"},
          {"out_proj", "o_proj"},
          {"gate_proj", "g_proj"},
          {"feed_forward", "mlp"},
          {"w1", "gate_proj"},
          {"w3", "up_proj"},
          {"w2", "down_proj"}};
}

inline GgufLayout lfm_gguf_layout(std::string_view architecture) {
  const auto complete = [](const JsonConfig& /*settings*/, const Tensors& tensors,
                           nlohmann::json& config) {
    config["block_auto_adjust_ff_dim"] = false;
    config["use_sandwich_norm"] = tensors.contains("blk.0.post_ffw_norm.weight");
    config["use_attention_gate"] = std::ranges::any_of(
        tensors, [](const auto& entry) { return entry.first.ends_with(".attn_gate.weight"); });
  };
  return {.architecture = architecture,
          .settings = {{"attention.layer_norm_rms_epsilon", "norm_eps"},
                       {"shortconv.l_cache", "conv_L_cache"}},
          .tensor_names = {{"token_embd_norm", "model.norm"},
                           {"shortconv", "conv"},
                           {"out_proj", "o_proj"},
                           {"attn_gate", "self_attn.g_proj"}},
          .complete = complete};
}

// The stated size is usually one that transformers then adjusts.
inline uint32_t lfm2_intermediate_size(const JsonConfig& root, uint32_t stated) {
  const uint32_t size = root.count("block_ff_dim", kMaxColumns, stated);
  if (root["block_auto_adjust_ff_dim"] != true) return size;
  const uint32_t two_thirds = 2 * size / 3;
  if (!root.has("block_ffn_dim_multiplier")) return std::max(two_thirds, 1U);
  const double scaled = std::floor(root.number("block_ffn_dim_multiplier", 0) * two_thirds);
  if (scaled < 1 || scaled > kMaxColumns)
    root.refuse("block_ffn_dim_multiplier", "it leaves no usable feed-forward size");
  return round_up(static_cast<uint32_t>(scaled), root.count("block_multiple_of", kMaxColumns));
}

inline Family lfm2() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    configure_lfm(root, config);
    if (root.has("tie_embedding")) config.tied = root["tie_embedding"] == true;
    for (LayerConfig& layer : config.layers)
      layer.intermediate_size = lfm2_intermediate_size(root, layer.intermediate_size);
    const nlohmann::json& listed = root["full_attn_idxs"];
    read_layer_types(root, config, {kFullAttention, kShortConvolution}, [&](uint32_t index) {
      const bool attends = listed.is_null() || std::count(listed.begin(), listed.end(), index) > 0;
      return attends ? kFullAttention : kShortConvolution;
    });
  };
  return {.model_type = "lfm2",
          .wrappers = {"lfm2_vl"},
          .defaults = R"({"max_position_embeddings": 128000, "num_key_value_heads": 8,
                          "intermediate_size": 12288, "block_auto_adjust_ff_dim": true,
                          "block_ffn_dim_multiplier": 1, "block_multiple_of": 256,
                          "conv_L_cache": 3, "norm_eps": 1e-5, "rope_theta": 1e6,
                          "tie_word_embeddings": true})",
          .tensor_names = lfm_tensor_names(),
          .configure = configure,
          .gguf = lfm_gguf_layout("lfm2")};
}

inline Family lfm3() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    configure_lfm(root, config);
    read_attention_bias(root, config);
    if (root.has("rms_norm_eps"))
      config.norm_epsilon = static_cast<float>(root.number("rms_norm_eps", 0));
    config.two_ropes = true;
    config.output_norms = root["use_sandwich_norm"] == true;
    if (root["use_attention_gate"] == true) config.attention_gate = AttentionGate::by_head;
    read_layer_types(root, config, {kFullAttention, kSlidingAttention, kShortConvolution},
                     [](uint32_t index) {
                       if (index % 4 == 2) return kFullAttention;
                       return index % 4 == 0 && index > 0 ? kSlidingAttention : kShortConvolution;
                     });
  };
  return {.model_type = "lfm3",
          .wrappers = {"lfm3_vl"},
          .defaults = R"({"max_position_embeddings": 128000, "num_key_value_heads": 4,
                          "head_dim": 128, "sliding_window": 256, "conv_L_cache": 7,
                          "norm_eps": 1e-5, "tie_word_embeddings": true,
                          "use_sandwich_norm": true, "use_attention_gate": true,
                          "rope_theta": 1e6, "rope_local_base_freq": 1e6, "rope_parameters": {
                            "sliding_attention": {"rope_theta": 1e4},
                            "full_attention": {"rope_type": "proportional",
                                               "partial_rotary_factor": 0.5}}})",
          .tensor_names = lfm_tensor_names(),
          .configure = configure,
          .gguf = lfm_gguf_layout("lfm3")};
}

}  // namespace thimble::convert
