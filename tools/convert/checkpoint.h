// A Hugging Face folder that holds a Llama decoder and perhaps an encoder, and the names that it
// gives to things.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "tools/convert/buffers.h"
#include "tools/convert/config.h"
#include "tools/convert/progress.h"
#include "tools/convert/safetensors.h"
#include "tools/convert/stage.h"

namespace thimble::convert {

constexpr const char* kHeadName = "lm_head.weight";

// Opening checks every tensor's name, type and shape against the configuration.
class Checkpoint {
 public:
  Checkpoint(const std::filesystem::path& folder, Progress& progress);

  const Config& config() const { return config_; }
  const Processing& processing() const { return processing_; }  // If there is an encoder.

  std::string embedding_name() const;
  std::array<Stage, kStageCount> layer_stages(uint32_t layer) const;
  Stage embedding_stage() const;
  Stage head_stage() const;  // Its matrix is the embedding, when the two are tied.

  // Reads every tensor, so that a bad value is found before the long work and not during it.
  void check_values() const;

  FloatMatrix read(const std::string& name) const;
  std::vector<float> read_norm(const Stage& stage) const;  // Ones, if it has none.

 private:
  std::string decoder_name(const std::string& part) const;
  std::string stored_name(const std::string& name) const;
  void expect(const std::string& name, const std::vector<uint64_t>& shape);
  void expect_stage(const Stage& stage);
  void expect_encoder(const EncoderConfig& encoder);

  Config config_;
  Processing processing_;
  Safetensors tensors_;
  std::set<std::string> expected_;
};

}  // namespace thimble::convert
