// tests/reference checks what each family computes. These check the conversion itself.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/tiny_families.h"
#include "tests/tools/convert/tiny_folder.h"
#include "tools/convert/families/gguf_model.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/convert/sources/views.h"
#include "tools/convert/write/packer.h"

namespace thimble::convert {
namespace {

testing::TinyShape small_shape(std::string_view family) {
  return {.layers = family == "gemma4" ? 4U : 3U,
          .hidden_size = 64,
          .intermediate_size = 64,
          .query_heads = 2,
          .kv_heads = 1,
          .head_size = 16,
          .context_tokens = 48,
          .family = family};
}

// The report's reference runs a layer at a time, as calibration does, and the model runs whole.
TEST_CASE("a layer runs alone as it does among those whose keys and embedding it uses") {
  const TinyFolder folder(small_shape("gemma4"));
  Progress silent;
  const Options options = {.recipe = Recipe("fp16"), .calibration_tokens = 0, .measures = true};
  CHECK(convert_checkpoint(folder.path(), options, silent).divergence->nats < 1e-4);
}

TEST_CASE("the input of every matrix of every kind of layer is measured") {
  for (const std::string_view family : {"lfm3", "qwen3_5", "gemma4"}) {
    CAPTURE(family);
    const TinyFolder folder(small_shape(family));
    Progress silent;
    const ModelBuilder calibrated = folder.convert(Recipe("int8"));
    ModelBuilder plain(Checkpoint(folder.path(), silent).map({}), Recipe("int8"));
    Packer{Checkpoint(folder.path(), silent).tensors(), plain}.pack_uncalibrated(
        plain.decoder_groups());
    for (size_t at = 0; at < plain.groups.size(); ++at) {
      if (plain.groups[at].role == Role::per_layer_embedding) continue;
      CAPTURE(plain.groups[at].name());
      CHECK(*plain.groups[at].input_scale != *calibrated.groups[at].input_scale);
    }
  }
}

TEST_CASE("a size limit raises the matrices of every kind of layer") {
  const TinyFolder folder(small_shape("lfm2"));
  Progress silent;
  const Checkpoint checkpoint(folder.path(), silent);
  const auto placed = [&](const Options& options) {
    schema::ModelT base;
    return start_conversion(checkpoint, options, base, silent).builder;
  };
  const size_t int8_bytes =
      placed({.recipe = Recipe("int8"), .calibration_tokens = 0}).whole_file().size();
  const ModelBuilder fitted =
      folder.convert({.recipe = Recipe(), .calibration_tokens = 0, .most_bytes = int8_bytes - 1});
  const schema::ShortConvolutionT& first = *fitted.model.decoder->layers[0]->short_convolution;
  CHECK(fitted.matrix(first.before).type == WeightType::int8);
  CHECK(fitted.matrix(fitted.model.decoder->head).type == WeightType::int4);
}

TEST_CASE("a checkpoint's text model is found under any root") {
  TinyFolder folder(small_shape("gemma3"));
  const Bytes expected = folder.convert().whole_file();
  const testing::TinyWeights plain = folder.weights;
  const nlohmann::json text = read_json(folder.path() / "config.json");
  for (const std::string root : {"", "model.language_model.", "language_model.model."}) {
    folder.weights.clear();
    for (const auto& [name, matrix] : plain)
      folder.weights[root + name.substr(name.find('.') + 1)] = matrix;
    folder.weights["mtp.norm.weight"] = FloatMatrix(1, 4);
    if (!root.empty()) {
      folder.weights["vision_tower.encoder.layers.0.mlp.fc1.weight"] = FloatMatrix(4, 4);
      std::ofstream(folder.path() / "config.json")
          << nlohmann::json{{"model_type", "gemma3"}, {"text_config", text}};
    }
    folder.save();
    CHECK(folder.convert().whole_file() == expected);
  }
}

TEST_CASE("experts, Mamba and settings that do not fit are refused by name") {
  struct Case {
    const char* family;
    const char* patch;
    const char* name;
  };
  for (const Case& bad : std::initializer_list<Case>{
           {"llama", R"({"model_type": "qwen3_moe", "num_experts": 64})", "experts"},
           {"llama", R"({"model_type": "qwen3_5_moe", "text_config": {"num_experts": 8}})",
            "experts"},
           {"llama", R"({"model_type": "granitemoehybrid"})", "experts"},
           {"gemma4", R"({"enable_moe_block": true})", "experts"},
           {"llama", R"({"model_type": "falcon_mamba"})", "Mamba"},
           {"llama", R"({"model_type": "granitemoehybrid", "num_local_experts": 0})", "Mamba"},
           {"lfm2", R"({"layer_types": ["conv", "mamba", "conv"]})", "Mamba"},
           {"llama", R"({"model_type": "granite", "logits_scaling": 0})", "logits_scaling"},
           {"llama", R"({"model_type": "granite", "residual_multiplier": 1e9})", "residual"},
           {"llama", R"({"model_type": "phi3", "partial_rotary_factor": 2})", "partial"},
           {"llama", R"({"model_type": "phi3", "partial_rotary_factor": 0.2})", "even"},
           {"smollm3", R"({"no_rope_layers": [1]})", "no_rope_layers"},
           {"lfm2", R"({"conv_L_cache": 9})", "conv_L_cache"},
           {"lfm2", R"({"block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1e9})",
            "multiplier"},
           {"lfm2", R"({"layer_types": ["conv", "linear_attention", "conv"]})", "layer_types"},
           {"lfm3", R"({"rope_parameters": {"rope_theta": 5}})", "each type of layer"},
           {"gemma3", R"({"attn_logit_softcapping": 50})", "attn_logit_softcapping"},
           {"gemma3", R"({"use_bidirectional_attention": true})", "bidirectional"},
           {"gemma3", R"({"hidden_activation": "relu"})", "relu"},
           {"qwen3_5", R"({"linear_key_head_dim": 24})", "multiple of 16"},
           {"qwen3_5", R"({"linear_num_key_heads": 3})", "linear_num_key_heads"},
           {"gemma4", R"({"num_kv_shared_layers": 3})", "no keys to share"},
           {"gemma4", R"({"per_layer_config": {"1": {"sliding_window": 3}}})", "may set only"},
           {"gemma4", R"({"per_layer_config": {"9": {"head_dim": 32}}})", "per_layer_config.9"},
           {"gemma4", R"({"vocab_size_per_layer_input": 200})", "vocab_size_per_layer_input"},
           {"gemma4", R"({"global_head_dim": 16})", "implies [16]"},
           {"gemma3", R"({"sliding_window": 100000})", "window"},
       }) {
    CAPTURE(std::string(bad.patch));
    const TinyFolder folder(small_shape(bad.family));
    folder.configure(bad.patch);
    CHECK_THROWS_WITH(folder.convert(), doctest::Contains(bad.name));
  }
  CHECK_THROWS_WITH(
      TinyFolder(small_shape("llama")).convert({.recipe = Recipe(), .long_context = true}),
      doctest::Contains("no LongRoPE"));
}

TEST_CASE("a GGUF file with experts or Mamba layers is refused by name") {
  Progress silent;
  const auto open = [&](const char* metadata) {
    gguf_config({JsonConfig(nlohmann::json::parse(metadata), "model.gguf"), {}}, silent);
  };
  CHECK_THROWS_WITH(open(R"({"general.architecture": "lfm2moe", "lfm2moe.expert_count": 32})"),
                    doctest::Contains("experts"));
  CHECK_THROWS_WITH(open(R"({"general.architecture": "gemma4", "gemma4.expert_count": 128})"),
                    doctest::Contains("experts"));
  CHECK_THROWS_WITH(open(R"({"general.architecture": "granitehybrid",
                            "granitehybrid.expert_count": 0, "granitehybrid.ssm.conv_kernel": 4})"),
                    doctest::Contains("Mamba"));
}

TEST_CASE("any run of a view's rows is that part of the whole") {
  const TinyFolder folder(small_shape("llama"));
  Tensors tensors = list_safetensors(folder.path());
  const StoredTensor stored = take_tensor(tensors, kEmbeddingName, {300, 64});
  const StoredTensor top = picked_rows(stored, {7, 2, 299});
  put_tensor(tensors, "view", cut_rows(stacked(top, sliced_rows(stored, 10, 2)), 4));
  CHECK_THROWS_WITH(put_tensor(tensors, "view", top), doctest::Contains("twice"));

  const FloatMatrix& source = folder.weights.at(kEmbeddingName);
  std::vector<float> whole;
  for (const uint32_t row : {7, 2, 299, 10, 11})
    whole.insert(whole.end(), source[row].begin(), source[row].end());
  for (uint32_t first = 0; first < 20; ++first) {
    for (uint32_t rows = 1; first + rows <= 20; ++rows) {
      CHECK(std::ranges::equal(read_rows(tensors, "view", first, rows).values,
                               std::span(whole).subspan(first * 16, rows * 16)));
    }
  }
}

}  // namespace
}  // namespace thimble::convert
