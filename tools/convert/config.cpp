#include "tools/convert/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <numbers>
#include <optional>
#include <string>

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

bool has(const json& object, const char* key) { return !member(object, key).is_null(); }

uint32_t count(const json& object, const char* key, uint32_t most,
               std::optional<uint32_t> fallback = {}) {
  if (!has(object, key)) {
    if (!fallback) fail("config.json lacks {}", key);
    return *fallback;
  }
  const json& value = object[key];
  if (!value.is_number_unsigned() || value < 1 || value > most) {
    fail("config.json sets {} to {}; it must be a whole number from 1 to {}", key, excerpt(value),
         most);
  }
  return value.get<uint32_t>();
}

double number(const json& object, const char* key, double least,
              std::optional<double> fallback = {}) {
  if (!has(object, key)) {
    if (!fallback) fail("config.json lacks {}", key);
    return *fallback;
  }
  const json& value = object[key];
  if (!value.is_number() || value < least || value > std::numeric_limits<float>::max()) {
    fail("config.json sets {} to {}; it must be a number from {} up", key, excerpt(value), least);
  }
  return value.get<double>();
}

void allow_only(const json& object, const char* key, const json& supported) {
  if (has(object, key) && object[key] != supported) {
    fail("config.json sets {} to {}, and Thimble supports only {}", key, excerpt(object[key]),
         supported.dump());
  }
}

// Llama 3 leaves fast channels alone, slows the slow ones by the factor, and blends between.
double llama3_speed(const json& rope, double radians, uint32_t context_tokens) {
  const double low = number(rope, "low_freq_factor", 0);
  const double high = number(rope, "high_freq_factor", low);
  const double turns_in_context =
      number(rope, "original_max_position_embeddings", 1, context_tokens) * radians / kCircle;
  if (turns_in_context >= high) return 1;
  const double kept = turns_in_context <= low ? 0 : (turns_in_context - low) / (high - low);
  return kept + (1 - kept) / number(rope, "factor", 1);
}

std::vector<uint64_t> read_rope(const json& root, const Config& config, Progress& progress) {
  // Newer files keep everything in rope_parameters. Older ones have rope_scaling, which wins.
  const json none = json::object();
  const json& parameters = has(root, "rope_parameters") ? root["rope_parameters"] : none;
  const json& rope = has(root, "rope_scaling") ? root["rope_scaling"] : parameters;
  if (!rope.is_object() || std::ranges::any_of(rope, &json::is_structured)) {
    fail("config.json has RoPE settings that Thimble does not support");
  }
  allow_only(root, "partial_rotary_factor", 1);
  allow_only(rope, "partial_rotary_factor", 1);
  const json type = rope.value("rope_type", rope.value("type", json("default")));
  if (type != "default" && type != "linear" && type != "llama3") {
    fail("config.json asks for {} RoPE scaling; Thimble supports linear and llama3", excerpt(type));
  }

  const json& holder = has(rope, "rope_theta") ? rope : has(root, "rope_theta") ? root : parameters;
  if (!has(holder, "rope_theta")) {
    progress.note("config.json gives no rope_theta; using 10000, as transformers does");
  }
  const double base = number(holder, "rope_theta", 1, kDefaultRopeBase);

  std::vector<uint64_t> turns;
  for (uint32_t channel = 0; channel < config.head_size; channel += 2) {
    // Rounding to float follows transformers, and hides the last bit of each libm's pow.
    const float exponent = static_cast<float>(channel) / static_cast<float>(config.head_size);
    double radians = 1.0F / static_cast<float>(std::pow(base, double{exponent}));
    if (type == "linear") radians /= number(rope, "factor", 1);
    if (type == "llama3") radians *= llama3_speed(rope, radians, config.context_tokens);
    turns.push_back(static_cast<uint64_t>(radians / kCircle * 0x1p64));
  }
  return turns;
}

}  // namespace

Config read_config(const std::filesystem::path& path, Progress& progress) {
  const json root = read_json(path);
  if (!has(root, "model_type")) fail("config.json lacks model_type");
  allow_only(root, "model_type", kLlama);
  allow_only(root, "hidden_act", "silu");
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) {
    allow_only(root, key, false);
  }
  if (has(root, "quantization_config")) {
    fail("config.json has a quantization_config; convert the model's float checkpoint instead");
  }

  Config config;
  config.layers = count(root, "num_hidden_layers", kMaxLayers);
  config.width = count(root, "hidden_size", kMaxColumns);
  config.hidden_width = count(root, "intermediate_size", kMaxColumns);
  config.query_heads = count(root, "num_attention_heads", kMaxHeads);
  config.kv_heads = count(root, "num_key_value_heads", kMaxHeads, config.query_heads);
  config.head_size = count(root, "head_dim", kMaxHeadSize, config.width / config.query_heads);
  config.vocabulary = count(root, "vocab_size", kMaxVocabulary);
  config.context_tokens =
      count(root, "max_position_embeddings", kMaxContextTokens, kDefaultContextTokens);
  config.norm_epsilon = static_cast<float>(number(root, "rms_norm_eps", 0, kDefaultEpsilon));
  config.tied = member(root, "tie_word_embeddings") == true;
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

}  // namespace thimble::convert
