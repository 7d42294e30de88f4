// A Hugging Face folder that holds a Llama decoder, and the names that it gives to things.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/convert/buffers.h"
#include "tools/convert/config.h"
#include "tools/convert/progress.h"
#include "tools/convert/safetensors.h"

namespace thimble::convert {

constexpr const char* kEmbeddingName = "model.embed_tokens.weight";
constexpr const char* kHeadName = "lm_head.weight";

struct SourceMatrix {
  std::string name;
  uint32_t rows = 0;
};

// The matrices that read one input, and so share its gain and its channel scales.
struct Stage {
  std::string norm;  // The name of the weight of the norm before them, or empty.
  uint32_t columns = 0;
  std::vector<SourceMatrix> matrices;
};

// The stages of a layer, in order.
enum StageIndex : uint8_t { kAttention, kOutput, kFeedForward, kDown, kStageCount };
inline constexpr std::array<StageIndex, kStageCount> kStages = {kAttention, kOutput, kFeedForward,
                                                                kDown};

// Opening checks every tensor's name, type and shape against the configuration.
class Checkpoint {
 public:
  Checkpoint(const std::filesystem::path& folder, Progress& progress);

  const Config& config() const { return config_; }

  std::array<Stage, kStageCount> layer_stages(uint32_t layer) const;
  Stage embedding_stage() const;
  Stage head_stage() const;  // Its matrix is the embedding, when the two are tied.

  // Reads every tensor, so that a bad value is found before the long work and not during it.
  void check_values() const;

  FloatMatrix read(const std::string& name) const;
  std::vector<float> read_norm(const Stage& stage) const;  // Ones, if it has none.

 private:
  std::string stored_name(const std::string& name) const;

  Config config_;
  Safetensors tensors_;
};

}  // namespace thimble::convert
