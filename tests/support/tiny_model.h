// Small language models with seeded weights, made by the real converter.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "thimble/thimble.h"
#include "tools/convert/base/buffers.h"

namespace thimble::testing {

constexpr float kTinyNormEpsilon = 1e-5F;
constexpr double kTinyRopeBase = 10000;

// The encoder takes (byte / 255 - mean) / deviation. No two colours are treated alike.
constexpr std::array<float, 3> kTinyPixelMean = {0.5F, 0.375F, 0.625F};
constexpr std::array<float, 3> kTinyPixelDeviation = {0.25F, 0.5F, 0.375F};

// By default a tile is 48 pixels a side, with 144 patches and 36 tokens, and a grid up to 2 by 2.
// The first three are sides, as in format/vision.fbs.
struct TinyVision {
  uint32_t patch_pixels = 4;
  uint32_t tile_patches = 12;
  uint32_t token_patches = 2;
  uint32_t hidden_size = 40;
  uint32_t intermediate_size = 72;
  uint32_t heads = 2;
  uint32_t layers = 2;
  uint32_t picture_pixels = 96;

  uint32_t tile_pixels() const { return tile_patches * patch_pixels; }
  uint32_t grid_tiles() const { return (picture_pixels + tile_pixels() - 1) / tile_pixels(); }
};

// By default nothing divides evenly, so that padding is always exercised.
struct TinyShape {
  uint32_t seed = 1;
  uint32_t layers = 2;
  uint32_t hidden_size = 72;
  uint32_t intermediate_size = 136;
  uint32_t query_heads = 4;
  uint32_t kv_heads = 2;
  uint32_t head_size = 32;
  uint32_t vocabulary = 300;  // No fewer, or the tiny tokenizer does not fit.
  uint32_t context_tokens = 512;
  bool tied = true;
  std::optional<TinyVision> vision;
  std::string_view family = "llama";  // Or one of those in tiny_families.h, which have no vision.
  uint32_t window_tokens = 40;        // Of their sliding layers.

  // The model's: `vocabulary`, or more if the markers of pictures need it.
  uint32_t whole_vocabulary() const;
};

// By their Hugging Face names. A norm's weight or a bias is one row, and the patch matrix has a
// row for each output, by colour, then y, then x. BF16 and FP16 hold every value exactly.
using TinyWeights = std::map<std::string, convert::FloatMatrix>;
TinyWeights tiny_weights(const TinyShape& shape = {});

// The same on every machine.
convert::FloatMatrix random_matrix(std::mt19937& random, uint32_t rows, uint32_t columns,
                                   float mean, float deviation);

// `type` is F32, F16 or BF16. `shapes` has those of tensors that are neither vectors nor matrices.
using TinyShapes = std::map<std::string, std::vector<uint32_t>>;
void write_safetensors(const std::filesystem::path& path, const TinyWeights& weights,
                       const std::string& type = "F32", const TinyShapes& shapes = {});

// config.json, model.safetensors, the tiny tokenizer and any processor's files. Creates the folder.
void write_tiny_checkpoint(const std::filesystem::path& folder, const TinyShape& shape = {});

struct TinyModel {
  convert::Bytes bytes;

  thimble_file file() const { return {bytes.data(), bytes.size(), nullptr, nullptr}; }
};

// The arguments are those of --weights, --group, --tensor and --encoder-weights. The decoder is
// never run, so it has no calibration, and every retrieval score is 1. An encoder sees one picture.
TinyModel make_tiny_model(const TinyShape& shape = {}, const std::string& weights = "int4",
                          uint32_t group_columns = 32, const std::vector<std::string>& tensors = {},
                          const std::string& encoder_weights = "");

}  // namespace thimble::testing
