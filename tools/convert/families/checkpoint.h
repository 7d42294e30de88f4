// A Hugging Face folder or a GGUF file that holds a decoder, and perhaps an encoder.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "tools/convert/base/progress.h"
#include "tools/convert/families/config.h"
#include "tools/convert/families/tensor_map.h"
#include "tools/convert/text/text_source.h"

namespace thimble::convert {

struct CheckpointOptions {
  bool long_context = false;                    // LongRoPE takes its long factors.
  std::vector<std::filesystem::path> adapters;  // Folders, to be merged in this order.
  bool compares_head = true;                    // Otherwise a stored head counts as untied, unread.
};

// Opening checks every tensor's name, type and shape against the configuration.
class Checkpoint {
 public:
  Checkpoint(const std::filesystem::path& path, Progress& progress,
             const CheckpointOptions& options = {});

  const Config& config() const { return config_; }
  const Processing& processing() const { return processing_; }  // If there is an encoder.
  TextSource read_text() const;

  // Those that are used. A tied one is there once, as the embedding.
  const Tensors& tensors() const { return tensors_; }

  // `base` gives the name, the text tables and any image format. With no layers of the encoder, the
  // model takes only text.
  TensorMap map(const schema::ModelT& base, LayerRange decoder, LayerRange encoder = {}) const;
  TensorMap map(const schema::ModelT& base) const;  // All of both.

 private:
  void open_folder(Progress& progress);
  void open_gguf(Progress& progress);
  void tie_head();

  std::filesystem::path path_;
  CheckpointOptions options_;
  std::optional<JsonConfig> gguf_metadata_;
  Config config_;
  Processing processing_;
  Tensors tensors_;
};

}  // namespace thimble::convert
