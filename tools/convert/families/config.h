#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "format/layers.h"
#include "tools/convert/base/json_config.h"
#include "tools/convert/base/progress.h"
#include "tools/convert/families/encoder_config.h"
#include "tools/convert/families/families.h"

namespace thimble::convert {

// The values of layer_types.
constexpr std::string_view kFullAttention = "full_attention";
constexpr std::string_view kSlidingAttention = "sliding_attention";
constexpr std::string_view kShortConvolution = "conv";
constexpr std::string_view kLinearAttention = "linear_attention";

constexpr const char* kNoExperts =
    "Thimble does not run a mixture of experts; choose a dense model";
constexpr const char* kNoMamba = "Thimble does not run Mamba layers";

struct Rope {
  std::vector<uint64_t> frequencies;  // For each pair of a head's channels, as the model has them.
  uint32_t channels = 0;  // The checkpoint pairs up this many first ones, and leaves the rest.
  double length = 1;      // It multiplies those, in queries and in keys.
};

struct LayerConfig {
  Mixer mixer = Mixer::attention;
  uint32_t intermediate_size = 0;
  // The rest is attention's.
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  bool slides = false;
  uint32_t window_tokens = 0;  // Zero if it sees everything.
  double score_scale = 1;      // Beside the usual 1 / sqrt(head_size).
  bool has_rope = true;
  Rope rope;
  std::optional<uint32_t> kv_layer;  // The earlier one whose keys and values it shares.
  bool keys_are_values = false;      // One matrix gives both.
};

struct DeltaRuleConfig {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t key_size = 0;
  uint32_t value_size = 0;

  uint32_t value_columns() const { return value_heads * value_size; }
  uint32_t qkv_columns() const { return 2 * key_heads * key_size + value_columns(); }
};

enum class AttentionGate : uint8_t { none, by_head, by_channel };

// What config.json says of a decoder, and of any encoder before it.
struct Config {
  const Family* family = nullptr;
  bool from_gguf = false;
  bool wrapped = false;  // It is the text model of a checkpoint that has more.
  std::vector<LayerConfig> layers;
  uint32_t hidden_size = 0;
  uint32_t query_heads = 0;
  uint32_t vocabulary = 0;
  uint32_t context_tokens = 0;
  float norm_epsilon = 0;
  bool tied = false;
  bool qkv_bias = false;
  bool output_bias = false;
  Activation activation = Activation::silu;

  bool head_norms = false;      // On queries and keys.
  bool value_norm = false;      // On each head, without weights.
  bool output_norms = false;    // On each block's result.
  bool norms_from_one = false;  // A norm multiplies by 1 + weight. GGUF files have added the 1.
  AttentionGate attention_gate = AttentionGate::none;
  bool partial_rope = false;  // partial_rotary_factor counts.
  bool two_ropes = false;     // Sliding layers have their own.

  uint32_t convolution_taps = 0;
  bool convolution_bias = false;  // On a short convolution, and on the matrices around it.
  DeltaRuleConfig delta_rule;
  uint32_t per_layer_size = 0;  // Of each layer's own embedding, if there is one.
  bool layer_scalars = false;

  float embedding_scale = 1;
  float residual_scale = 1;   // On each block's result.
  float attention_scale = 1;  // The model's. What a layer needs beyond it goes into its weights.
  float logit_scale = 1;
  float logit_cap = 0;

  std::optional<EncoderConfig> encoder;

  uint32_t layer_count() const { return static_cast<uint32_t>(layers.size()); }
  uint32_t gate_columns(const LayerConfig& layer) const;
};

// Refuses by name whatever the runtime would not compute as transformers does. With `long_context`,
// LongRoPE takes its long factors.
Config read_config(const JsonConfig& root, Progress& progress, bool long_context = false);
Config read_config(const std::filesystem::path& path, Progress& progress,
                   bool long_context = false);

// The rest is for a family's `configure`.

// Sets each layer's mixer and window from layer_types and sliding_window. Without that list,
// `usual` gives each layer's type.
void read_layer_types(const JsonConfig& root, Config& config,
                      std::initializer_list<std::string_view> allowed,
                      const std::function<std::string_view(uint32_t layer)>& usual);

// The list under `key`, which must have an entry for each layer, or null.
const nlohmann::json& list_of_layers(const JsonConfig& root, const char* key, const Config& config);

// On all four of attention's matrices, if the configuration says so.
void read_attention_bias(const JsonConfig& root, Config& config);

// A factor that may be absent, and then is one.
float read_scale(const JsonConfig& root, const char* key);

}  // namespace thimble::convert
