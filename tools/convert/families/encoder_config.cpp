#include "tools/convert/families/encoder_config.h"

#include <algorithm>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"

// Every fallback here is what transformers assumes of a file that is silent.

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr uint32_t kLanczos = 1;  // As Pillow numbers its filters.

// A deviation is a divisor.
constexpr double kLeastDeviation = 1e-6;
constexpr double kLargestStatistic = 1e6;

// One number may stand for all three colours.
std::array<double, kPixelBytes> read_colours(const JsonConfig& image, const char* key,
                                             double least) {
  json values = image.has(key) ? image[key] : json(0.5);
  if (values.is_number()) values = json::array({values, values, values});
  const auto in_range = [&](const json& value) {
    return value.is_number() && value >= least && value <= kLargestStatistic;
  };
  if (!values.is_array() || values.size() != kPixelBytes ||
      !std::all_of(values.begin(), values.end(), in_range)) {
    image.refuse(key,
                 fmt::format("it must be three numbers from {} to {}", least, kLargestStatistic));
  }
  return values.get<std::array<double, kPixelBytes>>();
}

void read_normalization(const JsonConfig& image, Processing& processing) {
  const double rescale =
      image["do_rescale"] == false ? 1 : image.number("rescale_factor", 0, 1.0 / 255);
  if (rescale > kLargestStatistic)
    image.refuse("rescale_factor", fmt::format("it must be at most {}", kLargestStatistic));
  std::array<double, kPixelBytes> mean = {0, 0, 0};
  std::array<double, kPixelBytes> deviation = {1, 1, 1};
  if (image["do_normalize"] != false) {
    mean = read_colours(image, "image_mean", -kLargestStatistic);
    deviation = read_colours(image, "image_std", kLeastDeviation);
  }
  for (uint32_t colour = 0; colour < kPixelBytes; ++colour) {
    processing.scale[colour] = static_cast<float>(rescale / deviation[colour]);
    processing.offset[colour] = static_cast<float>(-mean[colour] / deviation[colour]);
  }
}

uint32_t longest_edge(const JsonConfig& settings, const char* key, uint32_t fallback) {
  return settings.has(key) ? settings.section(key).count("longest_edge", kMaxPicturePixels)
                           : fallback;
}

}  // namespace

EncoderConfig read_encoder_config(const JsonConfig& root) {
  const JsonConfig vision = root.section("vision_config");
  vision.allow_only("hidden_act", "gelu_pytorch_tanh");
  vision.allow_only("num_channels", kPixelBytes);

  EncoderConfig config;
  config.layers = vision.count("num_hidden_layers", kMaxLayers, 12);
  config.hidden_size = vision.count("hidden_size", kMaxColumns, 1152);
  config.intermediate_size = vision.count("intermediate_size", kMaxColumns, 3072);
  config.heads = vision.count("num_attention_heads", kMaxHeads, 16);
  config.norm_epsilon = static_cast<float>(vision.number("layer_norm_eps", 0, 1e-6));
  if (config.hidden_size % config.heads != 0 || config.hidden_size / config.heads > kMaxHeadSize) {
    vision.refuse(
        "num_attention_heads",
        fmt::format("it must divide the encoder's hidden_size of {} into heads of at most {}",
                    config.hidden_size, kMaxHeadSize));
  }

  TileShape& tile = config.tile;
  const uint32_t side_pixels = vision.count("image_size", kMaxPicturePixels, 224);
  tile.patch_side = vision.count("patch_size", kMaxPatchPixels, 32);
  tile.side_patches = side_pixels / tile.patch_side;
  tile.margin_pixels = side_pixels % tile.patch_side;
  if (tile.side_patches == 0 || tile.side_patches > kMaxTilePatches) {
    vision.refuse("image_size", fmt::format("it must hold from 1 to {} patches of {} pixels",
                                            kMaxTilePatches, tile.patch_side));
  }
  tile.token_side = root.count("scale_factor", kMaxTilePatches, 2);
  if (tile.side_patches % tile.token_side != 0 ||
      uint64_t{tile.token_patches()} * config.hidden_size > kMaxColumns) {
    root.refuse("scale_factor",
                fmt::format("it must divide a tile's {} patches a side, and merge at most {} "
                            "channels",
                            tile.side_patches, kMaxColumns));
  }
  if (tile.tokens() > kMaxTileTokens) {
    root.refuse("scale_factor",
                fmt::format("it must leave a tile at most {} tokens", kMaxTileTokens));
  }
  return config;
}

Processing read_processing(const std::filesystem::path& folder, const TileShape& tile) {
  // Newer checkpoints keep the image processor's settings inside the processor's.
  const JsonConfig processor(read_json(folder / kProcessorFile), kProcessorFile);
  const JsonConfig image =
      processor.has("image_processor")
          ? processor.section("image_processor")
          : JsonConfig(read_json(folder / kPreprocessorFile), kPreprocessorFile);
  image.allow_only("do_resize", true);
  image.allow_only("do_image_splitting", true);
  if (image.has("resample") && image["resample"] != kLanczos) {
    image.refuse("resample", fmt::format("Thimble supports only {}, which is Lanczos", kLanczos));
  }
  if (processor.count("image_seq_len", UINT32_MAX, 169) != tile.tokens()) {
    processor.refuse("image_seq_len", fmt::format("the encoder makes {} tokens", tile.tokens()));
  }
  if (longest_edge(image, "max_image_size", 364) != tile.side_pixels()) {
    image.refuse("max_image_size",
                 fmt::format("the encoder takes tiles of {} pixels a side", tile.side_pixels()));
  }

  Processing processing;
  processing.picture_pixels = longest_edge(image, "size", 4 * 364);
  if (divide_up(processing.picture_pixels, tile.side_pixels()) > kMaxGridTiles) {
    image.refuse("size", fmt::format("Thimble supports at most {} tiles a side", kMaxGridTiles));
  }
  if (processing.picture_pixels % 2 != 0) image.refuse("size", "its longest_edge must be even");
  read_normalization(image, processing);
  return processing;
}

}  // namespace thimble::convert
