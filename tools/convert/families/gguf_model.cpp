#include "tools/convert/families/gguf_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/families/rope.h"

namespace thimble::convert {
namespace {

using nlohmann::json;
using Renaming = std::array<const char*, 2>;

constexpr const char* kRopeDivisors = "rope_freqs.weight";
constexpr auto kLongRopeFactors = std::to_array<Renaming>({
    {"rope_factors_short.weight", "short_factor"},
    {"rope_factors_long.weight", "long_factor"},
});

// GGUF's names, after the architecture's, and then their places in config.json.
constexpr auto kRequiredSettings = std::to_array<Renaming>({
    {"block_count", "/num_hidden_layers"},
    {"embedding_length", "/hidden_size"},
    {"feed_forward_length", "/intermediate_size"},
    {"attention.head_count", "/num_attention_heads"},
    {"context_length", "/max_position_embeddings"},
    {"attention.layer_norm_rms_epsilon", "/rms_norm_eps"},
});
constexpr auto kOtherSettings = std::to_array<Renaming>({
    {"attention.head_count_kv", "/num_key_value_heads"},
    {"attention.key_length", "/head_dim"},
    {"attention.sliding_window", "/sliding_window"},
    {"rope.freq_base", "/rope_theta"},
    {"rope.freq_base_swa", "/rope_local_base_freq"},
    {"rope.scaling.type", "/rope_scaling/rope_type"},
    {"rope.scaling.factor", "/rope_scaling/factor"},
    {"rope.scaling.original_context_length", "/rope_scaling/original_max_position_embeddings"},
    {"rope.scaling.yarn_attn_factor", "/rope_scaling/attention_factor"},
    {"rope.scaling.yarn_beta_fast", "/rope_scaling/beta_fast"},
    {"rope.scaling.yarn_beta_slow", "/rope_scaling/beta_slow"},
});

constexpr auto kTensorParts = std::to_array<Renamings::value_type>({
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"blk", "model.layers"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_qkv", "self_attn.qkv_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"post_attention_norm", "mixer_output_norm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"post_ffw_norm", "mlp_output_norm"},
});

const Family& find_gguf_family(const JsonConfig& metadata, const std::string& architecture) {
  std::vector<std::string_view> known;
  const Family* found = nullptr;
  for (const Family& family : all_families()) {
    if (family.gguf.architecture.empty()) continue;
    if (family.gguf.architecture == architecture) found = &family;
    known.push_back(family.gguf.architecture);
  }
  if (const std::string key = architecture + ".expert_count";
      metadata.has(key.c_str()) && metadata[key.c_str()] != 0)
    metadata.refuse(key.c_str(), kNoExperts);
  if (found != nullptr) return *found;
  if (metadata.has((architecture + ".ssm.conv_kernel").c_str()))
    metadata.refuse("general.architecture", kNoMamba);
  metadata.refuse("general.architecture",
                  fmt::format("choose a model of one of the types {}", fmt::join(known, ", ")));
}

// llama.cpp's converter leaves out the window of Mistral 7B v0.1 and of the models tuned from it.
// Later releases have none, and another base for RoPE.
void restore_mistral_window(json& config) {
  const json marks = {{"hidden_size", 4096},      {"intermediate_size", 14336},
                      {"num_key_value_heads", 8}, {"max_position_embeddings", 32768},
                      {"rope_theta", 10000},      {"rope_scaling", nullptr},
                      {"sliding_window", nullptr}};
  for (const auto& [key, value] : marks.items()) {
    if (config[key] != value) return;
  }
  config["sliding_window"] = 4096U;
}

// Any layers after these draft tokens, and are left out.
uint32_t count_layers(const JsonConfig& settings) {
  const uint32_t all = settings.count("block_count", kMaxLayers);
  const char* key = "nextn_predict_layers";
  return all - (settings[key] == 0 ? 0 : settings.count(key, all - 1, 0));
}

// A file that mixes kinds of layer has lists where others have one value.
void read_lists(const JsonConfig& settings, json& config) {
  const uint32_t layers = count_layers(settings);
  config["num_hidden_layers"] = layers;
  const auto mark = [&](const char* key, const json& value, std::string_view type) {
    const json& list = settings[key];
    if (!list.is_array()) return;
    if (list.size() < layers) settings.refuse(key, "it must list every layer");
    json& types = config["layer_types"];
    if (types.is_null()) types = std::vector<json>(layers, kFullAttention);
    for (uint32_t index = 0; index < layers; ++index) {
      if (list[index] == value) types[index] = type;
    }
  };
  mark("attention.head_count_kv", 0, kShortConvolution);
  mark("attention.recurrent_layers", true, kLinearAttention);
  mark("attention.sliding_window_pattern", true, kSlidingAttention);
  if (const json& period = settings["attention.sliding_window_pattern"]; period.is_number())
    config["sliding_window_pattern"] = period;

  for (const char* key : {"num_key_value_heads", "intermediate_size"}) {
    const json list = config[key];
    if (!list.is_array()) continue;
    const auto found = std::find_if(list.begin(), list.end(), [](auto& one) { return one != 0; });
    config[key] = found != list.end() ? *found : json();
  }
}

void read_rope_settings(const JsonConfig& settings, const Tensors& tensors, json& config) {
  config["rope_parameters"] = nullptr;
  json& scaling = config["rope_scaling"];
  if (scaling["factor"].is_null()) scaling["factor"] = settings["rope.scale_linear"];
  if (scaling["rope_type"].is_null()) scaling["rope_type"] = "linear";
  if (tensors.contains(kLongRopeFactors.front()[0])) {
    scaling["rope_type"] = "longrope";
    scaling["attention_factor"] = settings["rope.scaling.attn_factor"];
    for (const auto& [name, key] : kLongRopeFactors)
      scaling[key] = read_vector(tensors, name, {tensor_extent(tensors, name, 0, kMaxHeadSize)});
  } else if (scaling["rope_type"] == "none" || scaling["factor"].is_null() ||
             scaling["factor"] == 0) {
    scaling = nullptr;
  }

  const uint32_t head_size = settings.count("attention.key_length", kMaxDecoderHeadSize,
                                            settings.count("embedding_length", kMaxColumns) /
                                                settings.count("attention.head_count", kMaxHeads));
  const uint32_t rotating = settings.count("rope.dimension_count", head_size, head_size);
  // The half keeps the product from rounding down to one channel fewer.
  config["partial_rotary_factor"] = rotating == head_size ? 1 : (rotating + 0.5) / head_size;
}

json as_config_json(const GgufFile& file, const JsonConfig& settings, const Family& family) {
  json config;
  for (const auto& [key, place] : kRequiredSettings) {
    if (!settings.has(key)) settings.refuse(key, "download it again");
    config[json::json_pointer(place)] = settings[key];
  }
  for (const auto& [key, place] : kOtherSettings) config[json::json_pointer(place)] = settings[key];
  for (const auto& [key, place] : family.gguf.settings) {
    const json& value = settings[std::string(key).c_str()];
    if (!value.is_null()) config[std::string(place)] = value;
  }
  settings.allow_only("attention.causal", true);
  if (config["sliding_window"] == 0) config["sliding_window"] = nullptr;
  read_lists(settings, config);
  read_rope_settings(settings, file.tensors, config);

  // GGUF files call Mistral llama.
  const bool llama = family.model_type == "llama";
  if (llama) restore_mistral_window(config);
  config["model_type"] =
      llama && !config["sliding_window"].is_null() ? "mistral" : family.model_type;
  config["attention_bias"] = std::ranges::any_of(
      file.tensors, [](const auto& entry) { return entry.first.ends_with(".attn_output.bias"); });
  config["tie_word_embeddings"] = !file.tensors.contains("output.weight");
  const auto embedding = file.tensors.find("token_embd.weight");
  if (embedding == file.tensors.end())
    fail("{} has no token_embd.weight, so it is not a whole model", file.metadata.file());
  config["vocab_size"] = embedding->second.shape.front();
  if (family.gguf.complete != nullptr) family.gguf.complete(settings, file.tensors, config);
  return config;
}

// That is how Llama 3's scaling is stored, and proportional RoPE, whose huge divisors stop a pair.
void divide_rope(const Tensors& tensors, std::vector<uint64_t>& frequencies) {
  const std::vector<float> divisors = read_vector(tensors, kRopeDivisors, {frequencies.size()});
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    if (divisors[pair] < kLeastRopeDivisor)
      fail("{} speeds RoPE up; download the file again", kRopeDivisors);
    frequencies[pair] =
        static_cast<uint64_t>(static_cast<double>(frequencies[pair]) / divisors[pair]);
  }
}

}  // namespace

Config gguf_config(const GgufFile& file, Progress& progress, bool long_context) {
  const json& stated = file.metadata["general.architecture"];
  const std::string architecture = stated.is_string() ? stated.get<std::string>() : "";
  const Family& family = find_gguf_family(file.metadata, architecture);
  const JsonConfig settings = file.metadata.keys_under(architecture + ".");
  Config config = read_config(JsonConfig(as_config_json(file, settings, family), settings.file()),
                              progress, long_context);
  config.from_gguf = true;
  for (LayerConfig& layer : config.layers) {
    if (file.tensors.contains(kRopeDivisors) && !(layer.slides && config.two_ropes))
      divide_rope(file.tensors, layer.rope.frequencies);
  }
  return config;
}

Tensors gguf_tensors(const GgufFile& file, const Config& config) {
  Tensors tensors = file.tensors;
  tensors.erase(kRopeDivisors);
  for (const auto& [name, key] : kLongRopeFactors) tensors.erase(name);
  const std::string blocks =
      file.metadata["general.architecture"].get<std::string>() + ".block_count";
  for (uint32_t index = config.layer_count();
       index < file.metadata.count(blocks.c_str(), kMaxLayers); ++index) {
    const std::string root = fmt::format("blk.{}.", index);
    std::erase_if(tensors, [&](const auto& entry) { return entry.first.starts_with(root); });
  }
  Renamings names = config.family->gguf.tensor_names;
  names.insert(names.end(), kTensorParts.begin(), kTensorParts.end());
  rename_parts(tensors, names);
  return tensors;
}

}  // namespace thimble::convert
