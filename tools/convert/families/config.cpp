#include "tools/convert/families/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/families/rope.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr double kDefaultEpsilon = 1e-6;
constexpr double kLargestScale = 1e6;

// SmolVLM's text_config leaves out what equals these. On its own, a configuration states them all.
constexpr const char* kTextConfigDefaults =
    R"({"model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096,
        "intermediate_size": 11008, "num_attention_heads": 32, "vocab_size": 32000})";

void refuse_experts_and_mamba(const JsonConfig& root) {
  const json& types = root["layer_types"];
  if (types.is_array() && std::count(types.begin(), types.end(), "mamba") > 0)
    root.refuse("layer_types", kNoMamba);
  const json& type = root["model_type"];
  if (type.is_string() && type.get<std::string>().find("mamba") != std::string::npos)
    root.refuse("model_type", kNoMamba);
  for (const char* key :
       {"num_local_experts", "num_experts", "n_routed_experts", "enable_moe_block"}) {
    if (root.has(key) && root[key] != 0 && root[key] != false) root.refuse(key, kNoExperts);
  }
}

const Family& find_family(const JsonConfig& root, const json& type) {
  std::vector<std::string_view> types;
  for (const Family& family : all_families()) {
    if (type == family.model_type ||
        std::ranges::any_of(family.wrappers, [&](auto wrapper) { return type == wrapper; }))
      return family;
    types.push_back(family.model_type);
  }
  refuse_experts_and_mamba(root);
  refuse_experts_and_mamba(root.section("text_config"));
  root.refuse("model_type", fmt::format("choose a model of the type {}, smolvlm or idefics3",
                                        fmt::join(types, ", ")));
}

void check_heads(const JsonConfig& root, const Config& config, const LayerConfig& layer) {
  if (config.query_heads % layer.kv_heads != 0) {
    fail("{} has {} attention heads, which do not divide among {} key-value heads", root.file(),
         config.query_heads, layer.kv_heads);
  }
  if (layer.head_size == 0 || layer.head_size % 2 != 0 || layer.head_size > kMaxDecoderHeadSize) {
    fail("{} gives a head_dim of {}; it must be even and from 2 to {}", root.file(),
         layer.head_size, kMaxDecoderHeadSize);
  }
}

Config read_as_llama(const JsonConfig& root) {
  root.allow_only("hidden_act", "silu");
  for (const char* key : {"mlp_bias", "rope_interleaved"}) root.allow_only(key, false);

  Config config;
  const uint32_t layers = root.count("num_hidden_layers", kMaxLayers);
  config.hidden_size = root.count("hidden_size", kMaxColumns);
  LayerConfig layer;
  layer.intermediate_size = root.count("intermediate_size", kMaxColumns);
  config.query_heads = root.count("num_attention_heads", kMaxHeads);
  layer.kv_heads = root.count("num_key_value_heads", kMaxHeads, config.query_heads);
  layer.head_size =
      root.count("head_dim", kMaxDecoderHeadSize, config.hidden_size / config.query_heads);
  config.layers.assign(layers, layer);
  config.vocabulary = root.count("vocab_size", kMaxVocabulary);
  config.context_tokens = root.count("max_position_embeddings", kMaxContextTokens);
  config.norm_epsilon = static_cast<float>(root.number("rms_norm_eps", 0, kDefaultEpsilon));
  config.tied = root["tie_word_embeddings"] == true;
  return config;
}

Config read_decoder(const JsonConfig& given, const Family& family, bool long_context,
                    Progress& progress) {
  const JsonConfig root = given.with_defaults(json::parse(family.defaults));
  refuse_experts_and_mamba(root);
  Config config = read_as_llama(root);
  config.family = &family;
  family.configure(root, config);
  for (const LayerConfig& layer : config.layers) check_heads(root, config, layer);
  read_rope(root, config, long_context, progress);

  for (LayerConfig& layer : config.layers) {
    // Such a window hides nothing. But where sliding layers are a kind apart, it marks them.
    if (layer.window_tokens >= config.context_tokens && !config.two_ropes) layer.window_tokens = 0;
  }
  const auto first = std::ranges::find(config.layers, Mixer::attention, &LayerConfig::mixer);
  if (first != config.layers.end()) {
    config.attention_scale =
        static_cast<float>(first->score_scale * (first->rope.length * first->rope.length));
  }
  return config;
}

}  // namespace

uint32_t Config::gate_columns(const LayerConfig& layer) const {
  if (attention_gate == AttentionGate::none) return 0;
  return attention_gate == AttentionGate::by_head ? query_heads : query_heads * layer.head_size;
}

Config read_config(const JsonConfig& root, Progress& progress, bool long_context) {
  const json& type = root["model_type"];
  const bool sees = type == "smolvlm" || type == "idefics3";
  const Family& family = find_family(root, sees ? json("llama") : type);
  if (root.has("quantization_config")) {
    fail("config.json has a quantization_config; convert the model's float checkpoint instead");
  }
  const bool nested = type != family.model_type;
  const JsonConfig text = nested
                              ? root.section("text_config")
                                    .with_defaults(json::parse(sees ? kTextConfigDefaults : "{}"))
                              : root;
  text.allow_only("model_type", family.model_type);
  Config config = read_decoder(text, family, long_context, progress);
  if (sees || (nested && root.has("tie_word_embeddings")))
    config.tied = root["tie_word_embeddings"] == true;
  if (sees) config.encoder = read_encoder_config(root);
  config.wrapped = nested && !sees;
  if (config.wrapped) {
    progress.note(fmt::format(
        "this {} checkpoint also sees or hears; only its text model is converted", type.dump()));
  }
  return config;
}

Config read_config(const std::filesystem::path& path, Progress& progress, bool long_context) {
  return read_config(JsonConfig(read_json(path), "config.json"), progress, long_context);
}

void read_layer_types(const JsonConfig& root, Config& config,
                      std::initializer_list<std::string_view> allowed,
                      const std::function<std::string_view(uint32_t)>& usual) {
  const json& listed = list_of_layers(root, "layer_types", config);
  for (uint32_t index = 0; index < config.layer_count(); ++index) {
    const json type = listed.is_null() ? json(usual(index)) : listed[index];
    if (std::ranges::none_of(allowed, [&](std::string_view one) { return type == one; })) {
      root.refuse("layer_types",
                  fmt::format("for this family Thimble supports {}", fmt::join(allowed, " and ")));
    }
    LayerConfig& layer = config.layers[index];
    if (type == kShortConvolution) layer.mixer = Mixer::short_convolution;
    if (type == kLinearAttention) layer.mixer = Mixer::delta_rule;
    layer.slides = type == kSlidingAttention;
    if (layer.slides) layer.window_tokens = root.count("sliding_window", kMaxContextTokens, 0);
  }
}

const json& list_of_layers(const JsonConfig& root, const char* key, const Config& config) {
  const json& list = root[key];
  if (!list.is_null() && (!list.is_array() || list.size() != config.layers.size()))
    root.refuse(key, "it must list every layer");
  return list;
}

void read_attention_bias(const JsonConfig& root, Config& config) {
  config.qkv_bias = config.output_bias = root["attention_bias"] == true;
}

float read_scale(const JsonConfig& root, const char* key) {
  const double scale = root.number(key, 1 / kLargestScale, 1);
  if (scale > kLargestScale) root.refuse(key, fmt::format("it must be at most {}", kLargestScale));
  return static_cast<float>(scale);
}

}  // namespace thimble::convert
