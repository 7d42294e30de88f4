#include "tools/convert/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "format/model_file.h"
#include "tools/convert/failure.h"
#include "tools/convert/text/json_file.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr double kCircle = 2 * std::numbers::pi;

// What transformers assumes of a Llama configuration that is silent.
constexpr double kDefaultRopeBase = 10000;
constexpr double kDefaultEpsilon = 1e-6;
constexpr uint32_t kDefaultContextTokens = 2048;

// A text_config leaves out sizes that equal these. On its own, a configuration states them all.
const json& default_sizes() {
  static const json sizes = {{"num_hidden_layers", 32U},
                             {"hidden_size", 4096U},
                             {"intermediate_size", 11008U},
                             {"num_attention_heads", 32U},
                             {"vocab_size", 32000U}};
  return sizes;
}

// Llama 3 leaves fast channels alone, slows the slow ones by the factor, and blends between.
double llama3_speed(const Settings& rope, double radians, uint32_t context_tokens) {
  const double low = rope.number("low_freq_factor", 0);
  const double high = rope.number("high_freq_factor", low);
  const double turns_in_context =
      rope.number("original_max_position_embeddings", 1, context_tokens) * radians / kCircle;
  if (turns_in_context >= high) return 1;
  const double kept = turns_in_context <= low ? 0 : (turns_in_context - low) / (high - low);
  return kept + (1 - kept) / rope.number("factor", 1);
}

std::vector<uint64_t> read_rope(const Settings& root, const Config& config, Progress& progress) {
  // Newer files keep everything in rope_parameters. Older ones have rope_scaling, which wins.
  const char* key = root.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  if (root.has(key) &&
      (!root[key].is_object() || std::ranges::any_of(root[key], &json::is_structured))) {
    fail("config.json has RoPE settings that Thimble does not support");
  }
  const Settings rope = root.section(key);
  root.allow_only("partial_rotary_factor", 1);
  rope.allow_only("partial_rotary_factor", 1);
  const json type = rope.has("rope_type") ? rope["rope_type"]
                    : rope.has("type")    ? rope["type"]
                                          : json("default");
  if (type != "default" && type != "linear" && type != "llama3") {
    fail("config.json asks for {} RoPE scaling; Thimble supports linear and llama3", excerpt(type));
  }

  const Settings holder = rope.has("rope_theta")   ? rope
                          : root.has("rope_theta") ? root
                                                   : root.section("rope_parameters");
  if (!holder.has("rope_theta")) {
    progress.note("config.json gives no rope_theta; using 10000, as transformers does");
  }
  const double base = holder.number("rope_theta", 1, kDefaultRopeBase);

  std::vector<uint64_t> turns;
  for (uint32_t channel = 0; channel < config.head_size; channel += 2) {
    // Rounding to float follows transformers, and hides the last bit of each libm's pow.
    const float exponent = static_cast<float>(channel) / static_cast<float>(config.head_size);
    double radians = 1.0F / static_cast<float>(std::pow(base, double{exponent}));
    if (type == "linear") radians /= rope.number("factor", 1);
    if (type == "llama3") radians *= llama3_speed(rope, radians, config.context_tokens);
    turns.push_back(static_cast<uint64_t>(radians / kCircle * 0x1p64));
  }
  return turns;
}

Config read_decoder(const Settings& root, const json& fallbacks, Progress& progress) {
  const auto size = [&](const char* key, uint32_t most) {
    return fallbacks.contains(key) ? root.count(key, most, fallbacks[key].get<uint32_t>())
                                   : root.count(key, most);
  };
  root.allow_only("model_type", kLlama);
  root.allow_only("hidden_act", "silu");
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    root.allow_only(key, false);
  }

  Config config;
  config.layers = size("num_hidden_layers", kMaxLayers);
  config.width = size("hidden_size", kMaxColumns);
  config.hidden_width = size("intermediate_size", kMaxColumns);
  config.query_heads = size("num_attention_heads", kMaxHeads);
  config.kv_heads = root.count("num_key_value_heads", kMaxHeads, config.query_heads);
  config.head_size = root.count("head_dim", kMaxHeadSize, config.width / config.query_heads);
  config.vocabulary = size("vocab_size", kMaxVocabulary);
  config.context_tokens =
      root.count("max_position_embeddings", kMaxContextTokens, kDefaultContextTokens);
  config.norm_epsilon = static_cast<float>(root.number("rms_norm_eps", 0, kDefaultEpsilon));
  if (config.query_heads % config.kv_heads != 0) {
    fail("config.json has {} attention heads, which do not divide among {} key-value heads",
         config.query_heads, config.kv_heads);
  }
  if (config.head_size == 0 || config.head_size % 2 != 0 || config.head_size > kMaxHeadSize) {
    fail("config.json gives a head_dim of {}; it must be even and from 2 to {}", config.head_size,
         kMaxHeadSize);
  }
  config.rope_turns = read_rope(root, config, progress);
  return config;
}

}  // namespace

Config read_config(const std::filesystem::path& path, Progress& progress) {
  const Settings root(read_json(path), "config.json");
  const json& type = root["model_type"];
  const bool sees = type == "smolvlm" || type == "idefics3";
  if (!sees && type != kLlama) {
    root.refuse("model_type", "Thimble supports llama, smolvlm and idefics3");
  }
  if (root.has("quantization_config")) {
    fail("config.json has a quantization_config; convert the model's float checkpoint instead");
  }
  Config config = sees ? read_decoder(root.section("text_config"), default_sizes(), progress)
                       : read_decoder(root, {}, progress);
  config.tied = root["tie_word_embeddings"] == true;
  if (sees) config.encoder = read_encoder_config(root);
  return config;
}

}  // namespace thimble::convert
