// Small Llama models with seeded weights, made by the real converter.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "thimble/thimble.h"
#include "tools/convert/buffers.h"

namespace thimble::testing {

constexpr float kTinyNormEpsilon = 1e-5F;
constexpr double kTinyRopeBase = 10000;

// By default nothing divides evenly, so that padding is always exercised.
struct TinyShape {
  uint32_t seed = 1;
  uint32_t layers = 2;
  uint32_t width = 72;
  uint32_t hidden_width = 136;
  uint32_t query_heads = 4;
  uint32_t kv_heads = 2;
  uint32_t head_size = 32;
  uint32_t vocabulary = 300;  // No fewer, or the tiny tokenizer does not fit.
  uint32_t context_tokens = 512;
  bool tied = true;
};

// By their Hugging Face names. A norm's weight is one row. BF16 and FP16 hold every value exactly.
using TinyWeights = std::map<std::string, convert::FloatMatrix>;
TinyWeights tiny_weights(const TinyShape& shape = {});

// `type` is F32, F16 or BF16.
void write_safetensors(const std::filesystem::path& path, const TinyWeights& weights,
                       const std::string& type = "F32");

// config.json, model.safetensors and the tiny tokenizer. Creates the folder.
void write_tiny_checkpoint(const std::filesystem::path& folder, const TinyShape& shape = {});

struct TinyModel {
  convert::Bytes bytes;

  thimble_file file() const { return {bytes.data(), bytes.size(), nullptr, nullptr}; }
};

// The arguments are those of --weights, --group and --tensor. The model is never run, so there is
// no calibration, and every reach is 1.
TinyModel make_tiny_model(const TinyShape& shape = {}, const std::string& weights = "int4",
                          uint32_t group_columns = 32,
                          const std::vector<std::string>& tensors = {});

}  // namespace thimble::testing
