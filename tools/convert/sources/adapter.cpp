#include "tools/convert/sources/adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "arena/checked.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/sources/adapter_config.h"
#include "tools/convert/sources/low_rank.h"
#include "tools/convert/sources/safetensors.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWrapperPrefix = "base_model.model.";
constexpr std::string_view kLoraMark = ".lora_";
constexpr const char* kHeadKey = "lm_head.weight";
constexpr const char* kEmbeddingKey = "embed_tokens.weight";

// The name in an adapter's own file, for one in a whole model's.
std::string saved_name(std::string name) {
  if (name.starts_with(kWrapperPrefix)) name.erase(0, kWrapperPrefix.size());
  name += '.';
  for (const char* part : {".base_layer.", ".original_module.", ".modules_to_save.", ".default."})
    name = host::replace_all(name, part, ".");
  name.pop_back();
  return name;
}

// A checkpoint may nest its modules otherwise than the class that an adapter was trained on.
std::string key_of(const std::string& name) {
  std::string key = '.' + name;
  for (const char* nest : {".model.", ".language_model.", ".text_model.", ".vision_model."})
    key = host::replace_all(key, nest, ".");
  return key.substr(1);
}

// Leaves the base's tensors under their plain names, and returns the adapter's.
Tensors take_unmerged(Tensors& tensors) {
  Tensors adapter;
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    const bool trained =
        name.find(kLoraMark) != name.npos || name.find(".modules_to_save.") != name.npos;
    if (!(trained ? adapter : tensors).emplace(saved_name(name), std::move(tensor)).second)
      fail("the checkpoint has the tensor {} under two names; download it again", saved_name(name));
  }
  return adapter;
}

Tensors list_adapter(const fs::path& folder) {
  if (!fs::exists(folder / kAdapterWeightsFile)) {
    fail(
        "the adapter {} has no {}; if its weights are in another format, load them with PEFT, "
        "whose "
        "save_pretrained writes that",
        folder.string(), kAdapterWeightsFile);
  }
  Tensors tensors;
  for (auto& [name, tensor] : list_safetensors_file(folder / kAdapterWeightsFile))
    tensors.emplace(saved_name(name), std::move(tensor));
  return tensors;
}

class AdapterMerger {
 public:
  AdapterMerger(const AdapterConfig& config, Tensors adapter, Tensors& base)
      : config_(config), adapter_(std::move(adapter)), base_(base) {
    for (const auto& [name, tensor] : base_) names_.emplace(key_of(name), name);
  }

  // Returns how many modules it changed.
  size_t merge() {
    if (adapter_.empty()) fail("the adapter of {} has no tensors", config_.settings().file());
    // What was only saved with the adapter is the base's own, and so still tied.
    replace_where([&](const std::string& module) { return !config_.saves(module); });
    untie();
    replace_where([](const std::string& /*module*/) { return true; });

    for (const auto& [name, tensor] : adapter_) {
      const size_t mark = name.find(kLoraMark);
      if (mark != name.npos && !tensor.expected) add_update(name.substr(0, mark));
      if (!tensor.expected) {
        fail("{} has the tensor {}, which is no part of LoRA or DoRA", tensor.file.string(), name);
      }
    }
    return changed_.size();
  }

 private:
  static std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

  StoredTensor& base_tensor(const std::string& name) {
    if (const auto same = base_.find(name); same != base_.end()) return same->second;
    if (names_.count(key_of(name)) != 1) {
      fail(
          "the adapter of {} changes {}, which the model lacks; use the base that it was trained "
          "on",
          config_.settings().file(), name);
    }
    return base_.at(names_.find(key_of(name))->second);
  }

  void add_head(const StoredTensor& tensor) {
    if (names_.contains(kHeadKey)) return;
    base_[kHeadKey] = tensor;
    names_.emplace(kHeadKey, kHeadKey);
  }

  template <class Predicate>
  void replace_where(const Predicate& is_due) {
    for (const auto& [name, tensor] : adapter_) {
      if (tensor.expected || name.find(kLoraMark) != name.npos || !is_due(module_of(name)))
        continue;
      if (key_of(name) == kHeadKey) add_head(tensor);
      base_tensor(name) = tensor;
      tensor.expected = true;
      changed_.insert(module_of(name));
    }
  }

  // In training, what changes one of a tied embedding and head leaves the other as it was.
  void untie() {
    const auto changes = [&](const char* key) {
      return std::ranges::any_of(adapter_, [&](const auto& entry) {
        return !entry.second.expected && key_of(entry.first).starts_with(module_of(key) + '.');
      });
    };
    const bool stays_tied = config_.settings()["ensure_weight_tying"] == true;
    if (changes(kHeadKey) || (changes(kEmbeddingKey) && !stays_tied))
      add_head(base_tensor(kEmbeddingKey));
  }

  // With a row for each step of its first index.
  FloatMatrix read_part(const std::string& name, uint64_t rows, uint64_t columns) const {
    const auto found = adapter_.find(name);
    if (found == adapter_.end())
      fail("the adapter of {} lacks the tensor {}; download it again", config_.settings().file(),
           name);
    const Shape& shape = found->second.shape;
    if (shape.empty() || shape.front() != rows ||
        found->second.values() != saturating_multiply(rows, columns) || !is_matrix(rows, columns)) {
      fail(
          "{} has the shape [{}], where the model calls for [{}, {}]; use the base that the "
          "adapter was "
          "trained on",
          name, fmt::join(shape, ", "), rows, columns);
    }
    expect_tensor(adapter_, name, shape);
    return read_tensor(adapter_, name);
  }

  static bool is_matrix(uint64_t rows, uint64_t columns) {
    return std::min(rows, columns) > 0 && std::max(rows, columns) <= UINT32_MAX;
  }

  std::vector<float> read_list(const std::string& name, uint64_t count) const {
    const FloatMatrix values = read_part(name, count, 1);
    return {values.values.begin(), values.values.end()};
  }

  void add_update(const std::string& module) {
    const bool embeds = adapter_.contains(module + ".lora_embedding_A");
    const std::string first = module + (embeds ? ".lora_embedding_A" : ".lora_A.weight");
    if (!adapter_.contains(first)) return;
    StoredTensor& weights = base_tensor(module + ".weight");
    const uint64_t rank = adapter_.at(first).shape.empty() ? 0 : adapter_.at(first).shape.front();
    const uint64_t rows = weights.shape.size() > 1 ? weights.shape.front() : 0;
    const uint64_t columns = weights.values() / std::max<uint64_t>(rows, 1);

    const auto update = std::make_shared<LowRankUpdate>();
    if (embeds) {
      update->left = transposed(read_part(first, rank, rows));
      update->right = transposed(read_part(module + ".lora_embedding_B", columns, rank));
    } else {
      update->right = read_part(first, rank, columns);
      update->left = read_part(module + ".lora_B.weight", rows, rank);
    }
    update->scale = config_.scale(module, rank);
    if (config_.settings()["use_dora"] == true) {
      if (embeds) {
        config_.settings().refuse("use_dora",
                                  "Thimble does not support that on an embedding, so merge "
                                  "it into its base with PEFT's merge_and_unload");
      }
      const std::string lengths = module + ".lora_magnitude_vector";
      update->lengths = read_list(adapter_.contains(lengths) ? lengths : lengths + ".weight", rows);
    }
    amend(weights,
          [update](uint64_t first_row, FloatMatrix& some) { update->apply(first_row, some); });
    if (adapter_.contains(module + ".lora_B.bias")) add_bias(module, rows, update->scale);
    changed_.insert(module);
  }

  void add_bias(const std::string& module, uint64_t count, float scale) {
    StoredTensor& bias = base_tensor(module + ".bias");
    const std::vector<float> change =
        read_list(module + ".lora_B.bias", bias.shape == Shape{count} ? count : 0);
    amend(bias, [change, scale](uint64_t /*first_row*/, FloatMatrix& values) {
      for (size_t at = 0; at < change.size(); ++at) values.values[at] += scale * change[at];
    });
  }

  static void amend(StoredTensor& tensor, decltype(StoredTensor::amend) change) {
    tensor.amend = [earlier = std::move(tensor.amend), change = std::move(change)](
                       uint64_t first_row, FloatMatrix& rows) {
      if (earlier) earlier(first_row, rows);
      change(first_row, rows);
    };
  }

  const AdapterConfig& config_;
  Tensors adapter_;  // Those that have been given a place are marked as expected.
  Tensors& base_;
  std::multimap<std::string, std::string> names_;  // The base's, by their keys.
  std::set<std::string> changed_;
};

}  // namespace

void merge_adapters(std::span<const fs::path> folders, Tensors& tensors, Progress& progress) {
  Tensors unmerged = take_unmerged(tensors);
  if (!unmerged.empty() && folders.empty()) {
    fail(
        "the checkpoint holds an unmerged adapter ({}), whose scale is in its {}; put that file "
        "beside "
        "the weights, or give its folder to --adapter",
        unmerged.begin()->first, kAdapterConfigFile);
  }
  for (const fs::path& folder : folders) {
    const AdapterConfig config(folder, progress);
    Tensors adapter = std::exchange(unmerged, {});
    if (adapter.empty() || fs::exists(folder / kAdapterWeightsFile)) {
      if (!adapter.empty())
        progress.note("the adapter's own file replaces the unmerged one among the weights");
      adapter = list_adapter(folder);
    }
    const size_t modules = AdapterMerger(config, std::move(adapter), tensors).merge();
    progress.note(fmt::format("merging the adapter {} into {} modules", folder.string(), modules));
  }
}

}  // namespace thimble::convert
