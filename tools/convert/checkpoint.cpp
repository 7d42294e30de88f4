#include "tools/convert/checkpoint.h"

#include <algorithm>
#include <set>

#include "tools/convert/failure.h"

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
  std::set<std::string> known;
  const auto expect = [&](const std::string& name, const std::vector<uint64_t>& shape) {
    tensors_.expect(stored_name(name), shape);
    known.insert(stored_name(name));
  };
  const auto expect_stage = [&](const Stage& stage) {
    if (!stage.norm.empty()) expect(stage.norm, {stage.columns});
    for (const auto& [name, rows] : stage.matrices) expect(name, {rows, stage.columns});
  };
  expect_stage(embedding_stage());
  for (uint32_t layer = 0; layer < config_.layers; ++layer) {
    for (const Stage& stage : layer_stages(layer)) expect_stage(stage);
  }
  expect_stage(head_stage());

  // As in transformers, a stored head that differs from the embedding outranks the configuration.
  if (config_.tied && tensors_.tensors().contains(kHeadName)) {
    expect(kHeadName, {config_.vocabulary, config_.width});
    config_.tied = read(kHeadName) == read(kEmbeddingName);
  }

  for (const auto& [name, tensor] : tensors_.tensors()) {
    if (!known.contains(name) && !is_ignored(name)) {
      fail("the checkpoint has the tensor {}, which Thimble's Llama decoder would not use", name);
    }
  }
}

std::array<Stage, kStageCount> Checkpoint::layer_stages(uint32_t layer) const {
  const auto name = [&](const char* part) {
    return fmt::format("model.layers.{}.{}.weight", layer, part);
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
  return {"", config_.width, {{kEmbeddingName, config_.vocabulary}}};
}

Stage Checkpoint::head_stage() const {
  return {"model.norm.weight",
          config_.width,
          {{config_.tied ? kEmbeddingName : kHeadName, config_.vocabulary}}};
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
  return name == kEmbeddingName && only_head ? kHeadName : name;
}

}  // namespace thimble::convert
