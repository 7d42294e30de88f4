#include "tools/convert/families/checkpoint.h"

#include <fmt/format.h>

#include <set>

#include "tools/convert/base/failure.h"
#include "tools/convert/families/arrange.h"
#include "tools/convert/families/decoder.h"
#include "tools/convert/families/encoder.h"
#include "tools/convert/families/gguf_model.h"
#include "tools/convert/sources/adapter.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/convert/sources/stored_types.h"
#include "tools/convert/text/gguf_text.h"

namespace thimble::convert {

namespace fs = std::filesystem;

Checkpoint::Checkpoint(const fs::path& path, Progress& progress, const CheckpointOptions& options)
    : path_(path), options_(options) {
  if (!fs::exists(path)) {
    fail("there is no folder or file {}; for a model on Hugging Face, write hf:OWNER/NAME",
         path.string());
  }
  fs::is_directory(path) ? open_folder(progress) : open_gguf(progress);
  // Old checkpoints keep a copy of the RoPE table, which transformers ignores too.
  std::erase_if(tensors_,
                [](const auto& entry) { return entry.first.ends_with("rotary_emb.inv_freq"); });
  tie_head();
  arrange_tensors(config_, tensors_);

  schema::ModelT base;
  make_table(base.vision);
  map(base);
  for (const auto& [name, tensor] : tensors_) {
    if (!tensor.expected) {
      fail("the checkpoint has the tensor {}, which a {} model does not use; check its model_type",
           name, config_.family->model_type);
    }
  }
}

void Checkpoint::open_folder(Progress& progress) {
  if (!fs::exists(path_ / "config.json")) {
    fail("{} has no config.json; give a Hugging Face checkpoint's folder, or a GGUF file",
         path_.string());
  }
  config_ = read_config(path_ / "config.json", progress, options_.long_context);
  tensors_ = list_safetensors(path_);
  merge_adapters(options_.adapters, tensors_, progress);
  name_text_tensors(config_, tensors_);
  // An adapter that was trained with added tokens brings an embedding with rows for them.
  if (!options_.adapters.empty() && tensors_.contains(embedding_name(config_)))
    config_.vocabulary = tensor_extent(tensors_, embedding_name(config_), 0, kMaxVocabulary);
  if (config_.encoder) processing_ = read_processing(path_, config_.encoder->tile);
}

void Checkpoint::open_gguf(Progress& progress) {
  GgufFile file = read_gguf(path_);
  if (!options_.adapters.empty() || file.metadata["general.type"] == "adapter") {
    fail(
        "{} is a GGUF file, and adapters are merged only from and into safetensors; give the "
        "Hugging "
        "Face folders",
        path_.string());
  }
  config_ = gguf_config(file, progress, options_.long_context);
  tensors_ = gguf_tensors(file, config_);
  gguf_metadata_ = std::move(file.metadata);

  std::set<std::string> quantized;
  for (const auto& [name, tensor] : tensors_) {
    if (find_stored_type(tensor.type)->is_quantized()) quantized.insert(tensor.type);
  }
  if (quantized.empty()) return;
  progress.warn(
      fmt::format("this file is already quantized ({}), and quantizing twice costs quality; "
                  "its F16 file or its safetensors would give a better model",
                  fmt::join(quantized, ", ")));
}

TextSource Checkpoint::read_text() const {
  return gguf_metadata_ ? gguf_text(*gguf_metadata_) : read_text_source(path_, options_.adapters);
}

// Of two tied tensors, a checkpoint may keep either or both. As in transformers, a stored head that
// differs from the embedding outranks the configuration.
void Checkpoint::tie_head() {
  const std::string embedding = embedding_name(config_);
  if (config_.tied && tensors_.contains(kHeadName) && !tensors_.contains(embedding)) {
    tensors_[embedding] = tensors_.at(kHeadName);
    tensors_.erase(kHeadName);
  }
  expect_tensor(tensors_, embedding, {config_.vocabulary, config_.hidden_size});
  if (!config_.tied || !tensors_.contains(kHeadName)) return;
  expect_tensor(tensors_, kHeadName, tensors_.at(embedding).shape);
  config_.tied = options_.compares_head;
  if (!config_.tied) return;
  for_each_piece(tensors_, kHeadName, [&](uint32_t first_row, const FloatMatrix& rows) {
    config_.tied = config_.tied && rows == read_rows(tensors_, embedding, first_row, rows.rows);
  });
  if (config_.tied) tensors_.erase(kHeadName);
}

TensorMap Checkpoint::map(const schema::ModelT& base, LayerRange decoder,
                          LayerRange encoder) const {
  TensorMapper mapper = {tensors_, {base}};
  map_decoder(config_, decoder, mapper);
  if (encoder.end > 0) {
    map_encoder(config_, processing_, encoder, mapper);
  } else {
    mapper.map.model.vision.reset();
  }
  return std::move(mapper.map);
}

TensorMap Checkpoint::map(const schema::ModelT& base) const {
  return map(base, {0, config_.layer_count()}, {0, config_.encoder ? config_.encoder->layers : 0});
}

}  // namespace thimble::convert
