// What sets a family of decoders apart from Llama. docs/CONTRIBUTING.md says how to add one.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "tools/convert/base/json_config.h"
#include "tools/convert/sources/views.h"

namespace thimble::convert {

struct Config;

// How llama.cpp's converter writes a family. Each list adds to the one in gguf_model.cpp.
struct GgufLayout {
  std::string_view architecture;  // Empty if its files go by another family's.
  bool interleaves = false;       // It puts the channels that RoPE pairs side by side.
  Renamings settings;             // From keys, after the architecture, to those of config.json.
  Renamings tensor_names;
  // Fills in what no single key says.
  void (*complete)(const JsonConfig& settings, const Tensors& tensors,
                   nlohmann::json& config) = nullptr;
};

struct Family {
  std::string_view model_type;
  // The types of checkpoint that also see or hear, and hold this one as their text_config.
  std::vector<std::string_view> wrappers;
  const char* defaults = "{}";  // What transformers assumes of a configuration that is silent.
  Renamings tensor_names;       // To those that decoder.cpp maps.
  // Changes a Config that was read as Llama's would be. RoPE is read afterwards.
  void (*configure)(const JsonConfig& root, Config& config) = nullptr;
  GgufLayout gguf;
};

const std::vector<Family>& all_families();

}  // namespace thimble::convert
