// Llama, and the families that differ from it in a bias, a norm or a window.
#pragma once

#include <algorithm>

#include "tools/convert/families/config.h"

namespace thimble::convert {

inline Family llama() {
  return {.model_type = "llama",
          .defaults = R"({"max_position_embeddings": 2048})",
          .configure = read_attention_bias,
          .gguf = {.architecture = "llama", .interleaves = true}};
}

inline void read_windows_from(uint32_t first_layer, const JsonConfig& root, Config& config) {
  if (!root.has("sliding_window")) return;
  read_layer_types(root, config, {kFullAttention, kSlidingAttention}, [=](uint32_t layer) {
    return layer >= first_layer ? kSlidingAttention : kFullAttention;
  });
}

inline Family mistral() {
  return {.model_type = "mistral",
          .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8,
                          "sliding_window": 4096})",
          .configure = [](const JsonConfig& root,
                          Config& config) { read_windows_from(0, root, config); },
          .gguf = {.interleaves = true}};
}

inline void read_qwen_windows(const JsonConfig& root, Config& config) {
  if (root["use_sliding_window"] != true) return;
  const double first = std::min<double>(root.number("max_window_layers", 0), config.layer_count());
  read_windows_from(static_cast<uint32_t>(first), root, config);
}

inline Family qwen2() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    config.qkv_bias = true;
    read_qwen_windows(root, config);
  };
  return {.model_type = "qwen2",
          .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32,
                          "sliding_window": 4096, "max_window_layers": 28})",
          .configure = configure,
          .gguf = {.architecture = "qwen2"}};
}

inline Family qwen3() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    config.head_norms = true;
    read_attention_bias(root, config);
    read_qwen_windows(root, config);
  };
  return {.model_type = "qwen3",
          .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32,
                          "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128})",
          .configure = configure,
          .gguf = {.architecture = "qwen3"}};
}

}  // namespace thimble::convert
