#pragma once

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "tests/support/temporary_folder.h"
#include "tests/support/tiny_model.h"
#include "tools/convert/convert.h"
#include "tools/convert/text/json_file.h"

namespace thimble::convert {

// A tiny checkpoint for a test to alter and then convert.
struct TinyFolder : testing::TemporaryFolder {
  explicit TinyFolder(const testing::TinyShape& shape = {})
      : weights(testing::tiny_weights(shape)) {
    testing::write_tiny_checkpoint(path(), shape);
  }

  // A JSON merge patch: null removes a key.
  void configure(const std::string& patch) const {
    nlohmann::json config = read_json(path() / "config.json");
    config.merge_patch(nlohmann::json::parse(patch));
    std::ofstream(path() / "config.json") << config;
  }

  std::filesystem::path weights_file() const { return path() / "model.safetensors"; }
  void save(const std::string& type = "F32") const {
    testing::write_safetensors(weights_file(), weights, type);
  }

  Draft convert(const Recipe& recipe = Recipe("fp32"), uint32_t calibration_tokens = 0,
                uint32_t threads = 1, const std::filesystem::path& text = {}) const {
    Progress silent;
    return convert_checkpoint(path(), {"tiny", recipe, calibration_tokens, text, threads}, silent);
  }

  testing::TinyWeights weights;
};

}  // namespace thimble::convert
