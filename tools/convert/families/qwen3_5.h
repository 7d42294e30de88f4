// Qwen3.5: the gated delta rule in three layers of four, and gated attention in the fourth.
#pragma once

#include <fmt/format.h>

#include "format/model_file.h"
#include "tools/convert/families/config.h"

namespace thimble::convert {

inline void configure_qwen3_5(const JsonConfig& root, Config& config) {
  read_attention_bias(root, config);
  config.head_norms = config.norms_from_one = config.partial_rope = true;
  config.attention_gate = AttentionGate::by_channel;
  config.convolution_taps = root.count("linear_conv_kernel_dim", kMaxTaps);
  const auto head_size = [&](const char* key) {
    const uint32_t size = root.count(key, kMaxHeadSize);
    if (size % kDeltaRuleSizeStep != 0)
      root.refuse(key, fmt::format("it must be a multiple of {}", kDeltaRuleSizeStep));
    return size;
  };
  config.delta_rule = {root.count("linear_num_key_heads", kMaxHeads),
                       root.count("linear_num_value_heads", kMaxHeads),
                       head_size("linear_key_head_dim"), head_size("linear_value_head_dim")};
  if (config.delta_rule.value_heads % config.delta_rule.key_heads != 0)
    root.refuse("linear_num_value_heads", "it must be a multiple of linear_num_key_heads");
  const uint32_t period = root.count("full_attention_interval", kMaxLayers, 4);
  read_layer_types(root, config, {kFullAttention, kLinearAttention}, [=](uint32_t index) {
    return (index + 1) % period != 0 ? kLinearAttention : kFullAttention;
  });
}

inline Family qwen3_5() {
  const auto complete = [](const JsonConfig& settings, const Tensors& /*tensors*/,
                           nlohmann::json& config) {
    config["linear_value_head_dim"] = settings.count("ssm.inner_size", kMaxColumns) /
                                      settings.count("ssm.time_step_rank", kMaxHeads);
  };
  return {.model_type = "qwen3_5_text",
          .wrappers = {"qwen3_5"},
          .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 4,
                          "head_dim": 256, "partial_rotary_factor": 0.25,
                          "linear_conv_kernel_dim": 4, "linear_num_key_heads": 16,
                          "linear_num_value_heads": 32, "linear_key_head_dim": 128,
                          "linear_value_head_dim": 128})",
          .tensor_names = {{"out_proj", "o_proj"}, {"dt_bias", "dt_proj.bias"}},
          .configure = configure_qwen3_5,
          .gguf = {.architecture = "qwen35",
                   .settings = {{"ssm.conv_kernel", "linear_conv_kernel_dim"},
                                {"ssm.state_size", "linear_key_head_dim"},
                                {"ssm.group_count", "linear_num_key_heads"},
                                {"ssm.time_step_rank", "linear_num_value_heads"},
                                {"full_attention_interval", "full_attention_interval"}},
                   .tensor_names = {{"post_attention_norm", "post_attention_layernorm"},
                                    {"attn_qkv", "linear_attn.in_proj_qkv"},
                                    {"attn_gate", "linear_attn.in_proj_z"},
                                    {"attn_qkv_gate", "linear_attn.in_proj_qkvz"},
                                    {"ssm_beta", "linear_attn.in_proj_b"},
                                    {"ssm_alpha", "linear_attn.in_proj_a"},
                                    {"ssm_beta_alpha", "linear_attn.in_proj_ba"},
                                    {"ssm_conv1d", "linear_attn.conv1d"},
                                    {"ssm_dt", "linear_attn.dt_proj"},
                                    {"ssm_a", "linear_attn.decay_rates"},
                                    {"ssm_norm", "linear_attn.norm"},
                                    {"ssm_out", "linear_attn.o_proj"}},
                   .complete = complete}};
}

}  // namespace thimble::convert
