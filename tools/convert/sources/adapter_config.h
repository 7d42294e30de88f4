// The adapter_config.json of a LoRA adapter, as PEFT writes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "tools/convert/base/json_config.h"
#include "tools/convert/base/progress.h"

namespace thimble::convert {

constexpr const char* kAdapterConfigFile = "adapter_config.json";
constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

// A module is named as in PEFT's patterns: model.layers.0.self_attn.q_proj, for example.
class AdapterConfig {
 public:
  // Refuses by name any option under which a merge would not give what was trained.
  AdapterConfig(const std::filesystem::path& folder, Progress& progress);

  const JsonConfig& settings() const { return settings_; }

  // What multiplies the product of a module's two matrices. Fails unless it has this rank.
  float scale(const std::string& module, uint64_t rank) const;

  // Whether the module is one of modules_to_save, of which the adapter trained a copy of its own.
  bool saves(const std::string& module) const;

 private:
  using Patterns = std::vector<std::pair<std::string, double>>;  // The first that matches wins.

  double value_for(const std::string& module, const Patterns& patterns, const char* key) const;

  JsonConfig settings_;
  Patterns ranks_;
  Patterns alphas_;
};

}  // namespace thimble::convert
