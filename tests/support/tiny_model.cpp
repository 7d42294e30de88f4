#include "tests/support/tiny_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "kernels/numerics.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/tiny_families.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/calibrate/importance.h"
#include "tools/convert/calibrate/language_model.h"
#include "tools/convert/calibrate/synthetic_images.h"
#include "tools/convert/convert.h"
#include "tools/convert/write/packer.h"

namespace thimble::testing {
namespace {

using convert::FloatMatrix;
using nlohmann::json;

template <class T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

struct WeightMaker {
  std::mt19937 random;
  TinyWeights weights;

  void add_norm(const std::string& name, uint32_t columns) {
    weights[name + ".weight"] = random_matrix(random, 1, columns, 1, 0.2F);
  }

  // For inputs of unit size, the outputs have the size `gain`.
  void add(const std::string& name, uint32_t rows, uint32_t columns, float gain) {
    weights[name + ".weight"] =
        random_matrix(random, rows, columns, 0, gain / std::sqrt(static_cast<float>(columns)));
  }

  // Its mean is not zero, so that a layer norm differs from an RMS norm.
  void add_bias(const std::string& name, uint32_t size) {
    weights[name + ".bias"] = random_matrix(random, 1, size, 0.1F, 0.2F);
  }
};

void add_encoder(WeightMaker& maker, const TinyVision& vision, uint32_t decoder_width) {
  const uint32_t hidden_size = vision.hidden_size;
  const auto add_norm = [&](const std::string& name) {
    maker.add_norm(name, hidden_size);
    maker.add_bias(name, hidden_size);
  };
  const auto add = [&](const std::string& name, uint32_t rows, uint32_t columns, float gain) {
    maker.add(name, rows, columns, gain);
    maker.add_bias(name, rows);
  };
  const std::string root = "model.vision_model.";
  add(root + "embeddings.patch_embedding", hidden_size,
      3 * vision.patch_pixels * vision.patch_pixels, 1);
  maker.add(root + "embeddings.position_embedding", vision.tile_patches * vision.tile_patches,
            hidden_size, 3);
  for (uint32_t layer = 0; layer < vision.layers; ++layer) {
    const std::string prefix = root + "encoder.layers." + std::to_string(layer) + ".";
    add_norm(prefix + "layer_norm1");
    add(prefix + "self_attn.q_proj", hidden_size, hidden_size, 1.4F);
    add(prefix + "self_attn.k_proj", hidden_size, hidden_size, 1.4F);
    add(prefix + "self_attn.v_proj", hidden_size, hidden_size, 1);
    add(prefix + "self_attn.out_proj", hidden_size, hidden_size, 1.4F);
    add_norm(prefix + "layer_norm2");
    add(prefix + "mlp.fc1", vision.intermediate_size, hidden_size, 1);
    add(prefix + "mlp.fc2", hidden_size, vision.intermediate_size, 1);
  }
  add_norm(root + "post_layernorm");
  maker.add("model.connector.modality_projection.proj", decoder_width,
            hidden_size * vision.token_patches * vision.token_patches, 1);
}

json describe_decoder(const TinyShape& shape) {
  json config = {
      {"model_type", "llama"},
      {"hidden_act", "silu"},
      {"num_hidden_layers", shape.layers},
      {"hidden_size", shape.hidden_size},
      {"intermediate_size", shape.intermediate_size},
      {"num_attention_heads", shape.query_heads},
      {"num_key_value_heads", shape.kv_heads},
      {"head_dim", shape.head_size},
      {"vocab_size", shape.whole_vocabulary()},
      {"max_position_embeddings", shape.context_tokens},
      {"rms_norm_eps", kTinyNormEpsilon},
      {"rope_theta", kTinyRopeBase},
      {"tie_word_embeddings", shape.tied},
  };
  if (shape.family != "llama") adapt_config(shape, config);
  return config;
}

void write_vision_configs(const std::filesystem::path& folder, const TinyShape& shape) {
  const TinyVision& vision = *shape.vision;
  std::ofstream(folder / "config.json") << json{
      {"model_type", "smolvlm"},
      {"image_token_id", kTinyPlaceholder},
      {"scale_factor", vision.token_patches},
      {"tie_word_embeddings", shape.tied},
      {"text_config", describe_decoder(shape)},
      {"vision_config",
       {{"num_hidden_layers", vision.layers},
        {"hidden_size", vision.hidden_size},
        {"intermediate_size", vision.intermediate_size},
        {"num_attention_heads", vision.heads},
        {"image_size", vision.tile_pixels()},
        {"patch_size", vision.patch_pixels},
        {"layer_norm_eps", kTinyNormEpsilon}}},
  };
  const auto edge = [](uint32_t pixels) { return json{{"longest_edge", pixels}}; };
  std::ofstream(folder / "preprocessor_config.json") << json{
      {"image_processor_type", "SmolVLMImageProcessor"},
      {"image_mean", kTinyPixelMean},
      {"image_std", kTinyPixelDeviation},
      {"size", edge(vision.picture_pixels)},
      {"max_image_size", edge(vision.tile_pixels())},

  };
  const uint32_t side_tokens = vision.tile_patches / vision.token_patches;
  std::ofstream(folder / "processor_config.json") << json{
      {"processor_class", "SmolVLMProcessor"}, {"image_seq_len", side_tokens * side_tokens}};
}

}  // namespace

// The standard fixes the generator's output but not its distributions', so this has its own.
FloatMatrix random_matrix(std::mt19937& random, uint32_t rows, uint32_t columns, float mean,
                          float deviation) {
  FloatMatrix matrix(rows, columns);
  for (float& value : matrix.values) {
    float sum = 0;
    for (int term = 0; term < 3; ++term) sum += static_cast<float>(random() >> 8U) * 0x1p-23F - 1;
    const float half = kernels::half_to_float(kernels::float_to_half(mean + deviation * sum));
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(half) & 0xFFFF0000U);
  }
  return matrix;
}

uint32_t TinyShape::whole_vocabulary() const {
  if (!vision) return vocabulary;
  return std::max(vocabulary, kTinyFirstTileMarker + vision->grid_tiles() * vision->grid_tiles());
}

TinyWeights tiny_weights(const TinyShape& shape) {
  WeightMaker maker = {std::mt19937(shape.seed), {}};
  const uint32_t queries = shape.query_heads * shape.head_size;
  const uint32_t keys = shape.kv_heads * shape.head_size;
  const std::string root = shape.vision ? "model.text_model." : "model.";
  maker.add(root + "embed_tokens", shape.whole_vocabulary(), shape.hidden_size, 2);
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    const std::string prefix = root + "layers." + std::to_string(layer) + ".";
    maker.add_norm(prefix + "input_layernorm", shape.hidden_size);
    maker.add(prefix + "self_attn.q_proj", queries, shape.hidden_size, 1.4F);
    maker.add(prefix + "self_attn.k_proj", keys, shape.hidden_size, 1.4F);
    maker.add(prefix + "self_attn.v_proj", keys, shape.hidden_size, 1);
    maker.add(prefix + "self_attn.o_proj", shape.hidden_size, queries, 1);
    maker.add_norm(prefix + "post_attention_layernorm", shape.hidden_size);
    maker.add(prefix + "mlp.gate_proj", shape.intermediate_size, shape.hidden_size, 1);
    maker.add(prefix + "mlp.up_proj", shape.intermediate_size, shape.hidden_size, 1);
    maker.add(prefix + "mlp.down_proj", shape.hidden_size, shape.intermediate_size, 1);
  }
  maker.add_norm(root + "norm", shape.hidden_size);
  if (!shape.tied) maker.add("lm_head", shape.whole_vocabulary(), shape.hidden_size, 2);
  if (shape.vision) add_encoder(maker, *shape.vision, shape.hidden_size);
  if (shape.family != "llama") adapt_weights(shape, maker.weights);
  return std::move(maker.weights);
}

void write_safetensors(const std::filesystem::path& path, const TinyWeights& weights,
                       const std::string& type, const TinyShapes& shapes) {
  json header = {{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, matrix] : weights) {
    const size_t begin = data.size();
    for (const float value : matrix.values) {
      if (type == "F16") {
        append(data, kernels::float_to_half(value));
      } else if (type == "BF16") {
        append(data, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16U));
      } else {
        append(data, value);
      }
    }
    std::vector<uint32_t> shape = {matrix.rows, matrix.columns};
    if (matrix.rows == 1) shape.erase(shape.begin());
    if (name.ends_with("patch_embedding.weight")) {
      const auto side = static_cast<uint32_t>(std::sqrt(matrix.columns / 3));
      shape = {matrix.rows, 3, side, side};
    }
    if (name.ends_with(".conv.weight") || name.ends_with(".conv1d.weight"))
      shape = {matrix.rows, 1, matrix.columns};
    if (shapes.contains(name)) shape = shapes.at(name);
    header[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
  }
  const std::string text = header.dump();
  std::string length;
  append<uint64_t>(length, text.size());
  std::ofstream(path, std::ios::binary) << length << text << data;
}

void write_tiny_checkpoint(const std::filesystem::path& folder, const TinyShape& shape) {
  std::filesystem::create_directories(folder);
  write_safetensors(folder / "model.safetensors", tiny_weights(shape));
  if (shape.vision) {
    write_tiny_picture_tokenizer(folder, shape.vision->grid_tiles());
    write_vision_configs(folder, shape);
  } else {
    write_tiny_tokenizer(folder);
    std::ofstream(folder / "config.json") << describe_decoder(shape);
  }
}

TinyModel make_tiny_model(const TinyShape& shape, const std::string& weights,
                          uint32_t group_columns, const std::vector<std::string>& tensors,
                          const std::string& encoder_weights) {
  const TemporaryFolder folder;
  write_tiny_checkpoint(folder.path(), shape);
  convert::Progress silent;
  const convert::Checkpoint checkpoint(folder.path(), silent);
  const convert::Recipe recipe(weights, group_columns, tensors, encoder_weights);
  schema::ModelT base;
  convert::ModelBuilder builder =
      convert::start_conversion(checkpoint, {"tiny", recipe}, base, silent).builder;
  convert::Packer packer = {checkpoint.tensors(), builder};
  packer.pack_uncalibrated(builder.decoder_groups());
  convert::fit_importance({}, 1, builder);  // With no samples, it takes back the room for that.
  if (shape.vision) {
    const std::array tiles = {convert::synthetic_tile(shape.vision->tile_pixels(), 0)};
    convert::quantize_encoder({checkpoint, base, 1, silent}, tiles, convert::Rounding::nearest,
                              packer);
  }
  return {builder.whole_file()};
}

}  // namespace thimble::testing
