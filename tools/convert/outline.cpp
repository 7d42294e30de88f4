#include "tools/convert/outline.h"

#include "tools/convert/base/failure.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/source.h"
#include "tools/convert/write/max_size.h"
#include "tools/host/files/temporary_folder.h"
#include "tools/host/interrupt.h"

namespace thimble::convert {
namespace {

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

}  // namespace

Bytes make_outline(const std::string& typed, Options options, Progress& progress) {
  // A signal then stops the download, and ends the process only once the folder is gone.
  const host::CatchInterrupts signals(host::CatchInterrupts::Times::always,
                                      {SIGINT, SIGTERM, SIGHUP});
  const host::TemporaryFolder scratch;
  const Source source = find_source(typed, "", progress, {.headers_folder = scratch.path()});
  options.name = source.name;
  ModelBuilder builder = place_matrices(source, options, progress);
  if (builder.model.decoder) assume_worst_attention(*builder.model.decoder);
  builder.verify();
  // A conversion moves bytes among its matrices, within this size for the whole file.
  const uint64_t weight_bytes = builder.buffer.weights().size();
  return write_head(builder.model, weight_bytes, most_file_bytes(builder) - weight_bytes);
}

}  // namespace thimble::convert
