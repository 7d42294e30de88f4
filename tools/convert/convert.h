// The converter as a library. docs/converting.md describes the method.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "tools/convert/draft.h"
#include "tools/convert/progress.h"
#include "tools/convert/recipe.h"

namespace thimble::convert {

struct Options {
  std::string name = "model";
  Recipe recipe;
  uint32_t calibration_tokens = 16384;       // Zero is the quick route.
  std::filesystem::path calibration_text;    // If empty, the model writes its own.
  uint32_t threads = 1;                      // Never changes the result.
  uint32_t calibration_pictures = 8;         // For an encoder. The quick route takes one.
  std::filesystem::path calibration_folder;  // Of pictures. If empty, they are generated.
};

// The name and the text tables go to `base`. Returns the whole model, with no weights packed yet.
Draft start_draft(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                  const Options& options, schema::ModelT& base);

// Throws std::runtime_error, with one line for the user.
Draft convert_checkpoint(const std::filesystem::path& folder, const Options& options,
                         Progress& progress);

}  // namespace thimble::convert
