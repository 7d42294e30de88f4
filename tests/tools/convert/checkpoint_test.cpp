#include "tools/convert/families/checkpoint.h"

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "tests/tools/convert/tiny_folder.h"
#include "tools/convert/families/gguf_model.h"
#include "tools/convert/sources/safetensors.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;

constexpr testing::TinyShape kOneLayer = {.layers = 1, .context_tokens = 48};
constexpr const char* kKeys = "model.layers.0.self_attn.k_proj.weight";

Config configured(const std::string& patch) {
  const TinyFolder folder(kOneLayer);
  folder.configure(patch);
  Progress silent;
  return read_config(folder.path() / "config.json", silent);
}

double radians(const Config& config, size_t pair) {
  return static_cast<double>(config.layers[0].rope.frequencies[pair]) * 0x1p-64 * 2 *
         std::numbers::pi;
}

doctest::Approx close_to(double value) { return doctest::Approx(value).epsilon(1e-6).scale(0); }

TEST_CASE("the RoPE base is read wherever it is") {
  for (
      const char* patch : {
          R"({"rope_theta": 500000})",
          R"({"rope_theta": null, "rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}})",
          R"({"rope_parameters": {"rope_theta": 5e5}})",
      }) {
    const Config config = configured(patch);
    for (size_t pair = 0; pair < 16; ++pair) {
      CHECK(radians(config, pair) == close_to(std::pow(5e5, -static_cast<double>(pair) / 16)));
    }
  }
}

TEST_CASE("RoPE scaling slows the channels that it should") {
  const Config plain = configured("{}");
  const Config linear = configured(R"({"rope_scaling": {"type": "linear", "factor": 4}})");
  for (const double factor : {32.0, 8.0}) {
    const Config llama3 = configured(
        R"({"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4,
            "original_max_position_embeddings": 8192, "factor": )" +
        std::to_string(factor) + "}}");
    for (size_t pair = 0; pair < 16; ++pair) {
      const double speed = radians(plain, pair);
      const double wavelength = 2 * std::numbers::pi / speed;
      const double smooth = std::clamp((8192 / wavelength - 1) / 3, 0.0, 1.0);
      CHECK(radians(llama3, pair) == close_to((1 - smooth) * speed / factor + smooth * speed));
      CHECK(radians(linear, pair) == close_to(speed / 4));
    }
  }
}

TEST_CASE("YaRN lengthens the context") {
  CHECK(configured(R"({"rope_scaling": {}, "rope_parameters": {"type": "yarn", "factor": 4}})")
            .context_tokens == 4 * 48);
  CHECK(configured(R"({"rope_scaling": {"type": "yarn", "factor": 4}})").context_tokens == 4 * 48);
}

TEST_CASE("a stated head size wins, and defaults follow transformers") {
  CHECK(configured("{}").layers[0].head_size == 32);
  const Config config =
      configured(R"({"head_dim": null, "num_key_value_heads": null, "tie_word_embeddings": null})");
  CHECK(config.layers[0].head_size == 72 / 4);
  CHECK(config.layers[0].kv_heads == 4);
  CHECK_FALSE(config.tied);
}

TEST_CASE("a silent configuration has its family's window, and null turns that off") {
  using Windows = std::vector<uint32_t>;
  const auto windows = [](const char* text) {
    nlohmann::json config = nlohmann::json::parse(
        R"({"num_hidden_layers": 3, "hidden_size": 64, "intermediate_size": 8, "vocab_size": 300,
            "num_attention_heads": 32})");
    config.update(nlohmann::json::parse(text));
    Progress silent;
    Windows tokens;
    for (const LayerConfig& layer : read_config(JsonConfig(config, "config.json"), silent).layers)
      tokens.push_back(layer.window_tokens);
    return tokens;
  };
  CHECK(windows(R"({"model_type": "mistral"})") == Windows{4096, 4096, 4096});
  CHECK(windows(R"({"model_type": "mistral", "sliding_window": null})") == Windows{0, 0, 0});
  CHECK(windows(R"({"model_type": "llama", "sliding_window": 9})") == Windows{0, 0, 0});
  CHECK(windows(R"({"model_type": "qwen2", "max_window_layers": 1})") == Windows{0, 0, 0});
  CHECK(windows(R"({"model_type": "qwen2", "max_window_layers": 1, "use_sliding_window": true})") ==
        Windows{0, 4096, 4096});
}

TEST_CASE("what the runtime would compute differently is refused by name") {
  for (const auto& [patch, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"model_type": "gpt2"})", "gpt2"},
           {R"({"hidden_act": "gelu"})", "gelu"},
           {R"({"model_type": "mistral", "layer_types": ["chunked_attention"]})", "layer_types"},
           {R"({"model_type": "mistral", "layer_types": []})", "layer_types"},
           {R"({"mlp_bias": true})", "mlp_bias"},
           {R"({"rope_interleaved": true})", "rope_interleaved"},
           {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
           {R"({"quantization_config": {"bits": 4}})", "quantization_config"},
           {R"({"rope_scaling": {"rope_type": "longrope"}})", "longrope"},
           {R"({"rope_scaling": {"type": "linear"}})", "factor"},
           {R"({"rope_scaling": 2})", "RoPE"},
           {R"({"rope_theta": 0})", "rope_theta"},
           {R"({"hidden_size": null})", "hidden_size"},
           {R"({"hidden_size": "72"})", "hidden_size"},
           {R"({"vocab_size": 4294967596})", "vocab_size"},
           {R"({"num_hidden_layers": -1})", "num_hidden_layers"},
           {R"({"num_key_value_heads": 3})", "divide"},
           {R"({"head_dim": 33})", "head_dim"},
           {R"({"rms_norm_eps": 1e300})", "rms_norm_eps"},
       }) {
    CHECK_THROWS_WITH(configured(patch), Contains(name));
  }
}

TEST_CASE("a setting that is NaN is refused") {
  const JsonConfig settings(nlohmann::json{{"rope_theta", NAN}}, "model.gguf");
  CHECK_THROWS_WITH(settings.number("rope_theta", 2), Contains("model.gguf sets rope_theta"));
}

TEST_CASE("a GGUF file of the first Mistral gets its window back, and no other does") {
  const auto window_tokens = [](const char* key, uint32_t value) {
    nlohmann::json metadata = nlohmann::json::parse(R"({
        "general.architecture": "llama", "llama.block_count": 32, "llama.context_length": 32768,
        "llama.embedding_length": 4096, "llama.feed_forward_length": 14336,
        "llama.attention.head_count": 32, "llama.attention.head_count_kv": 8,
        "llama.attention.layer_norm_rms_epsilon": 1e-5, "llama.rope.freq_base": 10000.0})");
    metadata[key] = value;
    const GgufFile file = {JsonConfig(metadata, "model.gguf"),
                           {{"token_embd.weight", {.shape = {32000, 4096}}}}};
    Progress silent;
    return gguf_config(file, silent).layers.back().window_tokens;
  };
  CHECK(window_tokens("llama.block_count", 32) == 4096);
  CHECK(window_tokens("llama.attention.sliding_window", 512) == 512);
  CHECK(window_tokens("llama.rope.freq_base", 1'000'000) == 0);
  CHECK(window_tokens("llama.feed_forward_length", 11008) == 0);
}

TEST_CASE("the way that weights are stored does not change the model") {
  TinyFolder folder(kOneLayer);
  const Bytes expected = folder.convert().whole_file();
  SUBCASE("BF16") { folder.save("BF16"); }
  SUBCASE("FP16") { folder.save("F16"); }
  SUBCASE("a tied head that is stored too") {
    folder.weights[kHeadName] = folder.weights[kEmbeddingName];
    folder.save();
  }
  SUBCASE("a tied head that is stored instead") {
    folder.weights[kHeadName] = folder.weights[kEmbeddingName];
    folder.weights.erase(kEmbeddingName);
    folder.save();
  }
  SUBCASE("a copy of the RoPE table") {
    folder.weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = FloatMatrix(1, 16);
    folder.save();
  }
  SUBCASE("shards") {
    fs::remove(folder.weights_file());
    nlohmann::json index;
    for (const auto& [name, matrix] : folder.weights) {
      index["weight_map"][name] = name + ".safetensors";
      testing::write_safetensors(folder.path() / (name + ".safetensors"), {{name, matrix}});
    }
    std::ofstream(folder.path() / kShardIndexFile) << index;
  }
  CHECK(folder.convert().whole_file() == expected);
}

TEST_CASE("a stored head that differs from the embedding is used") {
  const TinyFolder folder({.layers = 1, .context_tokens = 48, .tied = false});
  folder.configure(R"({"tie_word_embeddings": true})");
  const ModelBuilder builder = folder.convert();
  CHECK(builder.model.decoder->head != builder.model.decoder->embedding);
}

TEST_CASE("a bad tensor is named") {
  TinyFolder folder(kOneLayer);
  const char* cause = "";
  SUBCASE("NaN") { folder.weights[kKeys][3][5] = NAN, cause = "k_proj.weight holds NaN"; }
  SUBCASE("infinity") { folder.weights[kKeys][0][0] = -INFINITY, cause = "infinity"; }
  SUBCASE("absent") { folder.weights.erase(kKeys), cause = "lacks the tensor model.layers.0"; }
  SUBCASE("transposed") { folder.weights[kKeys] = FloatMatrix(72, 64), cause = "[72, 64]"; }
  SUBCASE("a bias") { folder.weights["k_proj.bias"] = FloatMatrix(1, 64), cause = "k_proj.bias"; }
  folder.save();
  CHECK_THROWS_WITH(folder.convert(), Contains(cause));
}

TEST_CASE("a weight that its type cannot hold is refused") {
  TinyFolder folder(kOneLayer);
  folder.weights["model.layers.0.mlp.down_proj.weight"][0][0] = 90000;
  folder.save();
  CHECK_THROWS_WITH(folder.convert(Recipe("fp16")), Contains("too large for fp16"));
  folder.save("I32");
  CHECK_THROWS_WITH(folder.convert(), Contains("I32"));
}

TEST_CASE("a file that is not the weights says what it is") {
  const TinyFolder folder(kOneLayer);
  const auto refusal = [&](const std::string& contents, const char* cause) {
    std::ofstream(folder.weights_file(), std::ios::binary) << contents;
    CHECK_THROWS_WITH(folder.convert(), Contains(cause));
  };
  const auto framed = [](const std::string& header) {
    return static_cast<char>(header.size()) + std::string(7, '\0') + header;
  };
  for (const uint64_t length :
       {fs::file_size(folder.weights_file()) - 1, uint64_t{100}, uint64_t{8}, uint64_t{0}}) {
    fs::resize_file(folder.weights_file(), length);
    CHECK_THROWS_WITH(folder.convert(), Contains("cut short"));
  }
  refusal("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  refusal("<!DOCTYPE html><html></html>", "not a safetensors file");
  refusal(framed(R"({"a": 1)"), "damaged header");
  refusal(framed(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 0]}})"), "damaged");
  refusal(framed(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 1e99]}})"), "damaged");
  refusal(framed(R"({"a": {"dtype": "F32", "shape": [0.5], "data_offsets": [0, 0]}})"), "damaged");
  refusal(framed(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, -1]}})"), "cut short");

  fs::remove(folder.weights_file());
  CHECK_THROWS_WITH(folder.convert(), Contains("has no model.safetensors"));
  std::ofstream(folder.path() / kShardIndexFile) << R"({"weight_map": {"a": "../a.safetensors"}})";
  CHECK_THROWS_WITH(folder.convert(), Contains("beside it"));
}

}  // namespace
}  // namespace thimble::convert
