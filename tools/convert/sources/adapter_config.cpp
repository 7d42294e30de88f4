#include "tools/convert/sources/adapter_config.h"

#include <regex.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr double kUsualRankAndAlpha = 8;
constexpr size_t kMostPatternBytes = 512;
constexpr const char* kMergeWithPeft = "merge it into its base with PEFT's merge_and_unload";

// These are followed, or matter only to training, or show in which tensors there are.
constexpr auto kKnownOptions = std::to_array<std::string_view>({"alpha_pattern",
                                                                "auto_mapping",
                                                                "base_model_name_or_path",
                                                                "bias",
                                                                "ensure_weight_tying",
                                                                "exclude_modules",
                                                                "fan_in_fan_out",
                                                                "inference_mode",
                                                                "init_lora_weights",
                                                                "layers_pattern",
                                                                "layers_to_transform",
                                                                "lora_alpha",
                                                                "lora_bias",
                                                                "lora_dropout",
                                                                "megatron_core",
                                                                "modules_to_save",
                                                                "peft_type",
                                                                "peft_version",
                                                                "qalora_group_size",
                                                                "r",
                                                                "rank_pattern",
                                                                "revision",
                                                                "runtime_config",
                                                                "target_modules",
                                                                "task_type",
                                                                "use_dora",
                                                                "use_rslora",
                                                                "astra_config",
                                                                "corda_config",
                                                                "eva_config",
                                                                "loftq_config",
                                                                "lora_ga_config",
                                                                "velora_config"});

// These make of the adapter something other than a sum of weights.
constexpr auto kRefusedOptions = std::to_array<std::string_view>(
    {"alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication",
     "megatron_config", "monteclora_config", "target_parameters", "trainable_token_indices",
     "use_bdlora", "use_qalora"});

// The others, such as PiSSA and LoftQ, change the base's weights as they start.
constexpr auto kHarmlessStarts =
    std::to_array<std::string_view>({"eva", "gaussian", "mica", "nora", "orthogonal"});

void check_options(const json& file, const JsonConfig& settings, Progress& progress) {
  if (settings["peft_type"] != "LORA") {
    settings.refuse("peft_type",
                    fmt::format("Thimble merges only a LORA adapter, so {}", kMergeWithPeft));
  }
  if (const json& start = settings["init_lora_weights"];
      start.is_string() && std::ranges::count(kHarmlessStarts, start.get<std::string>()) == 0) {
    settings.refuse("init_lora_weights",
                    fmt::format("that changes the base too, so {}", kMergeWithPeft));
  }
  for (const auto& [key, value] : file.items()) {
    if (value.empty() || value == false || std::ranges::count(kKnownOptions, key) != 0) continue;
    if (std::ranges::count(kRefusedOptions, key) != 0)
      settings.refuse(key.c_str(),
                      fmt::format("Thimble does not support that, so {}", kMergeWithPeft));
    progress.warn(fmt::format("{} sets {} to {}, which Thimble does not know and leaves out",
                              settings.file(), excerpt(key), excerpt(value)));
  }
  if (settings["fan_in_fan_out"] == true) {
    progress.note(
        fmt::format("{} sets fan_in_fan_out, but no weights of this model are transposed; PEFT "
                    "turns it off too",
                    settings.file()));
  }
}

// A key is in Python's syntax. POSIX has all of that which module names call for, but for these.
std::string posix_pattern(const std::string& key) {
  return host::replace_all(host::replace_all(key, R"(\d)", "[[:digit:]]"), "(?:", "(");
}

// As PEFT has it, a key may leave out the start of a name.
bool names_module(const std::string& key, const std::string& module, const std::string& file) {
  const std::string pattern = fmt::format(R"(^(.*\.)?({})$)", posix_pattern(key));
  regex_t compiled;
  // POSIX would read what is left of those in another way, and counted repeats can take any memory.
  const bool foreign = key.size() > kMostPatternBytes || pattern.find("(?") != pattern.npos ||
                       pattern.find("[[[") != pattern.npos || pattern.find('{') != pattern.npos;
  if (foreign || regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    fail("{} has the pattern {}, which Thimble cannot read; list the modules by name", file,
         excerpt(key));
  const bool found = regexec(&compiled, module.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

}  // namespace

AdapterConfig::AdapterConfig(const std::filesystem::path& folder, Progress& progress)
    : settings_({}, "") {
  const std::filesystem::path path = folder / kAdapterConfigFile;
  const json file = read_json(path);
  settings_ = {file, path.string()};
  check_options(file, settings_, progress);

  const host::Json in_order = host::parse_json(read_text_file(path), path.string());
  for (const auto& [key, patterns] :
       {std::pair("rank_pattern", &ranks_), {"alpha_pattern", &alphas_}}) {
    const JsonConfig values = settings_.section(key);
    for (const auto& [pattern, value] : member(in_order, key).items())
      patterns->emplace_back(pattern, values.number(pattern.c_str(), 0));
  }
}

double AdapterConfig::value_for(const std::string& module, const Patterns& patterns,
                                const char* key) const {
  for (const auto& [pattern, value] : patterns) {
    if (names_module(pattern, module, settings_.file())) return value;
  }
  return settings_.number(key, 0, kUsualRankAndAlpha);
}

float AdapterConfig::scale(const std::string& module, uint64_t rank) const {
  const double stated = value_for(module, ranks_, "r");
  if (stated != static_cast<double>(rank)) {
    fail("{} gives {} the rank {}, but its tensors have {}; use the file that was saved with them",
         settings_.file(), module, stated, rank);
  }
  const double divisor = settings_["use_rslora"] == true ? std::sqrt(stated) : stated;
  return static_cast<float>(value_for(module, alphas_, "lora_alpha") / divisor);
}

bool AdapterConfig::saves(const std::string& module) const {
  return std::ranges::any_of(settings_["modules_to_save"], [&](const json& name) {
    return name.is_string() && module.ends_with(name.get<std::string>());
  });
}

}  // namespace thimble::convert
