#include "tools/convert/outline.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "format/header.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/source.h"
#include "tools/convert/write/max_size.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "thimble-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw host::system_failure("write", path_, errno);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

ModelBuilder place_matrices(const Source& source, const Options& options, Progress& progress) {
  if (is_geometry_checkpoint(source.path)) {
    ModelBuilder builder(GeometryCheckpoint(source.path, progress).map(), options.recipe);
    builder.model.name = options.name;
    return builder;
  }
  const Checkpoint checkpoint(source.path, progress,
                              {.adapters = source.adapters, .compares_head = false});
  schema::ModelT base;
  return start_conversion(checkpoint, options, base, progress).builder;
}

// Calibration decides which layers keep their keys in FP16, and how unevenly heads share the cache.
// A head's tables are longest where one head may have all of it.
void assume_worst_attention(schema::DecoderT& decoder) {
  constexpr float kOverwhelmingScore = 1e6F;
  schema::LayerT* favoured = nullptr;
  for (const auto& layer : decoder.layers) {
    if (layer->retrieval_scores.empty()) continue;
    layer->fp16_keys = true;
    if (favoured == nullptr || (favoured->window_tokens > 0 && layer->window_tokens == 0))
      favoured = layer.get();
  }
  if (favoured != nullptr) favoured->retrieval_scores.front() = kOverwhelmingScore;
}

// A conversion moves bytes among its matrices, within this size for the whole file.
Bytes padded_head(const ModelBuilder& builder) {
  const uint64_t weight_bytes = builder.buffer.weights().size();
  Bytes head = write_head(builder.model, weight_bytes);
  head.resize(addressable(most_file_bytes(builder) - weight_bytes));
  ModelHeader header;
  std::memcpy(&header, head.data(), sizeof header);
  header.metadata_bytes = static_cast<uint32_t>(head.size() - sizeof header);
  header.metadata_checksum = checksum(&head[sizeof header], header.metadata_bytes);
  header.header_checksum = header.expected_checksum();
  std::memcpy(head.data(), &header, sizeof header);
  return head;
}

}  // namespace

Bytes make_outline(const std::string& typed, Options options, Progress& progress) {
  const ScratchFolder scratch;
  const Source source = find_source(typed, "", progress, {.headers_folder = scratch.path()});
  options.name = source.name;
  ModelBuilder builder = place_matrices(source, options, progress);
  if (builder.model.decoder) assume_worst_attention(*builder.model.decoder);
  builder.verify();
  return padded_head(builder);
}

}  // namespace thimble::convert
