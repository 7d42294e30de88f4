// The converter as a library. docs/design/quantization.md describes the method.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/convert/base/progress.h"
#include "tools/convert/calibrate/divergence.h"
#include "tools/convert/families/checkpoint.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

struct Options {
  std::string name = "model";
  Recipe recipe;
  uint32_t calibration_tokens = 8192;        // Zero is the quick route.
  std::filesystem::path calibration_text;    // If empty, the model writes its own.
  uint32_t threads = 1;                      // Never changes the result.
  uint32_t calibration_pictures = 8;         // The quick route takes one.
  std::filesystem::path calibration_folder;  // Of pictures. If empty, they are generated.
  std::string chat_format;                   // If empty, the template's.
  uint64_t most_bytes = 0;                   // Unless it is zero, it chooses the types.
  bool measures = false;
  // Where weights of more than this size may wait on disk. If empty, they stay in memory.
  std::filesystem::path spill_folder;
  uint64_t spill_bytes = 1024 * kMiB;
  bool moves_bytes = true;    // Within the size of groups of 32, if that is the recipe.
  bool long_context = false;  // LongRoPE takes its long factors.
  std::vector<std::filesystem::path> adapters;  // Folders, to be merged in this order.
};

struct Conversion {
  ModelBuilder builder;
  Recipe recipe;  // Before any bytes were moved to where they matter.
  uint64_t source_weights = 0;
  uint64_t source_bytes = 0;
  std::optional<Divergence> divergence;  // If it was asked for, and the decoder is not all FP32.
  // Of a geometry model with integer weights, instead: each output's relative error.
  std::map<std::string, double> output_errors;
};

// The name, the text tables and any image format go to `base`. No weights are packed yet.
Conversion start_conversion(const Checkpoint& checkpoint, const Options& options,
                            schema::ModelT& base, Progress& progress);

// From a folder or a GGUF file. Throws a Failure, with one line for the user.
Conversion convert_checkpoint(const std::filesystem::path& path, const Options& options,
                              Progress& progress);

}  // namespace thimble::convert
