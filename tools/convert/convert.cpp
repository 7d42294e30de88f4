#include "tools/convert/convert.h"

#include "tools/convert/checkpoint.h"
#include "tools/convert/encode.h"
#include "tools/convert/text/import_text.h"

namespace thimble::convert {

Draft convert_checkpoint(const std::filesystem::path& folder, const Options& options,
                         Progress& progress) {
  const Checkpoint checkpoint(folder, progress);
  const Config& config = checkpoint.config();
  schema::ModelT base;
  base.name = options.name;
  import_text(folder, config.vocabulary, base);

  Draft draft = lay_out(base, checkpoint, options.recipe, config.layers);
  Encoder encoder(checkpoint, draft, options.threads);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    progress.update("converting", layer, config.layers + 1);
    for (const StageIndex stage : {kAttention, kOutput, kFeedForward, kDown}) {
      encoder.encode_stage(layer, stage);
    }
  }
  encoder.encode_embedding_and_head();
  progress.update("converting", 1, 1);
  return draft;
}

}  // namespace thimble::convert
