#include "tools/convert/text/sampling_defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tools/convert/base/json_file.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr uint32_t kUsualTopK = 50;  // In transformers.
constexpr uint32_t kMostRepetitionTokens = 256;

class SettingReader {
 public:
  SettingReader(const JsonConfig& config, Progress& progress)
      : config_(config), progress_(progress) {}

  std::optional<float> real(const char* key, double least, double most) const {
    const std::optional<double> value = number(key, least, most);
    return value ? std::optional(static_cast<float>(*value)) : std::nullopt;
  }

  // A negative count means no limit, which is `unlimited`.
  std::optional<uint32_t> count(const char* key, double most, uint32_t unlimited) const {
    const std::optional<double> value = number(key, -1, INT32_MAX);
    if (!value) return std::nullopt;
    return *value < 0 ? unlimited : static_cast<uint32_t>(std::min(*value, most));
  }

 private:
  std::optional<double> number(const char* key, double least, double most) const {
    const json& value = config_[key];
    if (value.is_number() && value >= least && value <= most) return value.get<double>();
    if (!value.is_null()) {
      progress_.warn(fmt::format("{} sets {} to {}, which is left out: it must be from {} to {}",
                                 config_.file(), key, excerpt(value), least, most));
    }
    return std::nullopt;
  }

  const JsonConfig& config_;
  Progress& progress_;
};

void note_other_settings(const JsonConfig& config, Progress& progress) {
  std::vector<const char*> keys;
  // Each has the value that turns it off.
  for (const auto& [key, off] :
       std::initializer_list<std::pair<const char*, json>>{{"typical_p", 1},
                                                           {"epsilon_cutoff", 0},
                                                           {"eta_cutoff", 0},
                                                           {"no_repeat_ngram_size", 0},
                                                           {"num_beams", 1},
                                                           {"presence_penalty", 0},
                                                           {"frequency_penalty", 0},
                                                           {"suppress_tokens", json::array()},
                                                           {"bad_words_ids", json::array()},
                                                           {"mirostat", 0},
                                                           {"xtc_probability", 0}}) {
    if (config.has(key) && config[key] != off) keys.push_back(key);
  }
  if (keys.empty()) return;
  progress.note(fmt::format("{} sets {}, which Thimble's sampling does not have", config.file(),
                            fmt::join(keys, ", ")));
}

}  // namespace

std::unique_ptr<schema::SamplingT> import_sampling(const JsonConfig& config, Progress& progress) {
  note_other_settings(config, progress);
  const SettingReader read(config, progress);
  schema::SamplingT stated;
  stated.temperature = read.real("temperature", 0, 100);
  stated.top_k = read.count("top_k", INT32_MAX, 0);
  stated.top_p = read.real("top_p", 1e-6, 1);
  stated.min_p = read.real("min_p", 0, 1);
  stated.repetition_penalty = read.real("repetition_penalty", 1, 100);
  stated.repetition_tokens =
      read.count("penalty_last_n", kMostRepetitionTokens, kMostRepetitionTokens);
  if (stated.repetition_tokens == 0U) {
    stated.repetition_penalty = 1.0F;
    stated.repetition_tokens.reset();
  }

  // Without do_sample, transformers is greedy whatever else is set. But whoever set a temperature
  // meant it to be used, and vLLM and llama.cpp do use it.
  if (config["do_sample"] == false) {
    stated.temperature = 0.0F;
  } else if (config["do_sample"] == true || stated.temperature || stated.top_k || stated.top_p ||
             stated.min_p) {
    // transformers leaves its own defaults out of the file.
    stated.temperature = stated.temperature.value_or(1);
    stated.top_k = stated.top_k.value_or(kUsualTopK);
    stated.top_p = stated.top_p.value_or(1);
    stated.min_p = stated.min_p.value_or(0);
    stated.repetition_penalty = stated.repetition_penalty.value_or(1);
  }
  const bool says_any = stated.temperature || stated.repetition_penalty || stated.repetition_tokens;
  return says_any ? std::make_unique<schema::SamplingT>(stated) : nullptr;
}

JsonConfig gguf_generation_config(const JsonConfig& metadata) {
  json config = {{"temperature", metadata["general.sampling.temp"]},
                 {"repetition_penalty", metadata["general.sampling.penalty_repeat"]}};
  for (const char* key :
       {"top_k", "top_p", "min_p", "penalty_last_n", "mirostat", "xtc_probability"})
    config[key] = metadata[fmt::format("general.sampling.{}", key).c_str()];
  return {config, metadata.file()};
}

}  // namespace thimble::convert
