#include "tools/convert/checkpoint.h"

#include <algorithm>

#include "tools/convert/failure.h"
#include "tools/convert/vision/tensors.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

fs::path find_config(const fs::path& folder) {
  if (!fs::exists(folder)) {
    fail("there is no folder {}; for a model on Hugging Face, write hf:OWNER/NAME",
         folder.string());
  }
  if (!fs::is_directory(folder)) {
    fail("{} is a file; give the folder that holds config.json and the safetensors weights",
         folder.string());
  }
  if (!fs::exists(folder / "config.json")) {
    fail("{} has no config.json, so it is not a Hugging Face checkpoint", folder.string());
  }
  return folder / "config.json";
}

// Old checkpoints keep a copy of the RoPE table, which transformers ignores too.
bool is_ignored(const std::string& name) { return name.ends_with("rotary_emb.inv_freq"); }

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder, Progress& progress)
    : config_(read_config(find_config(folder), progress)), tensors_(folder) {
  expect_stage(embedding_stage());
  for (uint32_t layer = 0; layer < config_.layers; ++layer) {
    for (const Stage& stage : layer_stages(layer)) expect_stage(stage);
  }
  expect_stage(head_stage());
  if (config_.encoder) {
    processing_ = read_processing(folder, config_.encoder->tile);
    expect_encoder(*config_.encoder);
  }

  // As in transformers, a stored head that differs from the embedding outranks the configuration.
  if (config_.tied && tensors_.tensors().contains(kHeadName)) {
    expect(kHeadName, {config_.vocabulary, config_.width});
    config_.tied = read(kHeadName) == read(embedding_name());
  }

  for (const auto& [name, tensor] : tensors_.tensors()) {
    if (!expected_.contains(name) && !is_ignored(name)) {
      fail("the checkpoint has the tensor {}, which Thimble would not use", name);
    }
  }
}

void Checkpoint::expect(const std::string& name, const std::vector<uint64_t>& shape) {
  tensors_.expect(stored_name(name), shape);
  expected_.insert(stored_name(name));
}

void Checkpoint::expect_stage(const Stage& stage) {
  if (!stage.norm.empty()) expect(stage.norm, {stage.columns});
  for (const auto& [name, rows] : stage.matrices) expect(name, {rows, stage.columns});
}

void Checkpoint::expect_encoder(const EncoderConfig& encoder) {
  const std::string patch = patch_stage(encoder).matrices.front().name;
  expect(patch, {encoder.width, kPixelBytes, encoder.tile.patch_side, encoder.tile.patch_side});
  expect(bias_name(patch), {encoder.width});
  expect_stage(position_stage(encoder));
  for (uint32_t layer = 0; layer < encoder.layers; ++layer) {
    for (const Stage& stage : encoder_stages(encoder, layer)) {
      expect_stage(stage);
      if (!stage.norm.empty()) expect(bias_name(stage.norm), {stage.columns});
      for (const auto& [name, rows] : stage.matrices) expect(bias_name(name), {rows});
    }
  }
  const Stage connector = connector_stage(encoder, config_.width);
  expect(connector.norm, {encoder.width});
  expect(bias_name(connector.norm), {encoder.width});
  expect(connector.matrices.front().name, {config_.width, connector.columns});
}

std::string Checkpoint::decoder_name(const std::string& part) const {
  return fmt::format("model.{}{}.weight", config_.encoder ? "text_model." : "", part);
}

std::string Checkpoint::embedding_name() const { return decoder_name("embed_tokens"); }

std::array<Stage, kStageCount> Checkpoint::layer_stages(uint32_t layer) const {
  const auto name = [&](const char* part) {
    return decoder_name(fmt::format("layers.{}.{}", layer, part));
  };
  const uint32_t width = config_.width;
  const uint32_t hidden = config_.hidden_width;
  const uint32_t queries = config_.query_heads * config_.head_size;
  const uint32_t keys = config_.kv_heads * config_.head_size;
  return {{
      {name("input_layernorm"),
       width,
       {{name("self_attn.q_proj"), queries},
        {name("self_attn.k_proj"), keys},
        {name("self_attn.v_proj"), keys}}},
      {"", queries, {{name("self_attn.o_proj"), width}}},
      {name("post_attention_layernorm"),
       width,
       {{name("mlp.gate_proj"), hidden}, {name("mlp.up_proj"), hidden}}},
      {"", hidden, {{name("mlp.down_proj"), width}}},
  }};
}

Stage Checkpoint::embedding_stage() const {
  return {"", config_.width, {{embedding_name(), config_.vocabulary}}};
}

Stage Checkpoint::head_stage() const {
  return {decoder_name("norm"),
          config_.width,
          {{config_.tied ? embedding_name() : kHeadName, config_.vocabulary}}};
}

void Checkpoint::check_values() const {
  for (const auto& [name, tensor] : tensors_.tensors()) {
    if (!is_ignored(name)) tensors_.read(name);
  }
}

FloatMatrix Checkpoint::read(const std::string& name) const {
  return tensors_.read(stored_name(name));
}

std::vector<float> Checkpoint::read_norm(const Stage& stage) const {
  std::vector<float> weight(stage.columns, 1.0F);
  if (!stage.norm.empty()) std::ranges::copy(read(stage.norm).values, weight.begin());
  return weight;
}

// Of two tied tensors, a checkpoint may keep either.
std::string Checkpoint::stored_name(const std::string& name) const {
  const auto& stored = tensors_.tensors();
  const bool only_head = config_.tied && !stored.contains(name) && stored.contains(kHeadName);
  return name == embedding_name() && only_head ? kHeadName : name;
}

}  // namespace thimble::convert
