#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "format/model_generated.h"

namespace thimble::convert {

// Fills in a model's tokenizer, chat format and stop tokens from a Hugging Face folder.
// `vocabulary` is the embedding's rows. Throws std::runtime_error, with one line for the user.
// An unknown chat template is only a warning on standard error: the model then has no chat format.
void import_text(const std::filesystem::path& folder, uint32_t vocabulary, schema::ModelT& model);

// The same for a model with an encoder, whose template must be known and have a place for pictures.
// Returns their markup, for up to `grid_tiles` tiles a side.
std::unique_ptr<schema::ImageFormatT> import_text_with_pictures(const std::filesystem::path& folder,
                                                                uint32_t vocabulary,
                                                                uint32_t grid_tiles,
                                                                schema::ModelT& model);

}  // namespace thimble::convert
