// A reduced STream3R with seeded weights. tests/stream3r/expected.npz depends on every one of them.
#pragma once

#include <filesystem>
#include <string>

#include "tests/support/tiny_model.h"

namespace thimble::testing {

// config.json and model.safetensors, with the original's names. Creates the folder.
void write_tiny_stream3r(const std::filesystem::path& folder);

// `weights` is as for --weights.
TinyModel make_tiny_stream3r(const std::string& weights);

}  // namespace thimble::testing
