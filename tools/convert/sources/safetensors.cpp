#include "tools/convert/sources/safetensors.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "arena/checked.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

template <class T>
void read_at(const fs::path& path, uint64_t offset, std::span<T> out) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(out.data()), static_cast<std::streamsize>(out.size_bytes()));
  if (!file) fail("cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

std::string read_header(const fs::path& path, uint64_t file_bytes) {
  std::string start(static_cast<size_t>(std::min<uint64_t>(file_bytes, 32)), '\0');
  read_at<char>(path, 0, start);
  refuse_lfs_pointer(path, start);
  uint64_t bytes = 0;
  if (file_bytes <= sizeof(bytes)) fail_cut(path, sizeof(bytes) + 1);
  start.copy(reinterpret_cast<char*>(&bytes), sizeof(bytes));
  if (bytes > kMaxHeaderBytes || start[sizeof(bytes)] != '{') {
    fail("{} is not a safetensors file; download it again", path.string());
  }
  if (!fits(sizeof(bytes), bytes, file_bytes)) fail_cut(path, sizeof(bytes) + bytes);
  std::string header(static_cast<size_t>(bytes), '\0');
  read_at<char>(path, sizeof(bytes), header);
  return header;
}

// The JSON library would cast a fraction, or a number that no integer can hold.
std::vector<uint64_t> whole_numbers(const fs::path& path, const nlohmann::json& list) {
  if (!std::ranges::all_of(list, &nlohmann::json::is_number_integer)) fail_header(path);
  return list.get<std::vector<uint64_t>>();
}

void add_file(const fs::path& path, Tensors& tensors) {
  if (!fs::is_regular_file(path)) fail("{} is missing; download it again", path.string());
  const uint64_t file_bytes = fs::file_size(path);
  const std::string header = read_header(path, file_bytes);
  const uint64_t data_offset = sizeof(uint64_t) + header.size();
  check_json_extent(path, header);
  uint64_t needed_bytes = 0;
  try {
    const nlohmann::json entries = nlohmann::json::parse(header);
    for (const auto& [name, entry] : entries.items()) {
      if (name == "__metadata__") continue;
      const std::vector<uint64_t> ends = whole_numbers(path, entry.at("data_offsets"));
      if (ends.size() != 2 || ends[0] > ends[1]) fail_header(path);
      needed_bytes = std::max(needed_bytes, saturating_add(data_offset, ends[1]));
      const StoredTensor tensor = {path, entry.at("dtype").get<std::string>(),
                                   whole_numbers(path, entry.at("shape")), data_offset + ends[0],
                                   ends[1] - ends[0]};
      if (!tensors.emplace(name, tensor).second) fail("two shards hold the tensor {}", name);
    }
  } catch (const nlohmann::json::exception&) {
    fail_header(path);
  }
  if (needed_bytes > file_bytes) fail_cut(path, needed_bytes);
}

}  // namespace

std::set<std::string> list_shards(const fs::path& index) {
  const nlohmann::json contents = read_json(index);
  if (!contents.contains("weight_map")) fail("{} has no weight_map", index.string());
  std::set<std::string> shards;
  for (const nlohmann::json& entry : contents["weight_map"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    if (!host::is_plain_name(name) || !name.ends_with(".safetensors")) {
      fail("{} names a shard that is not a safetensors file beside it", index.string());
    }
    shards.insert(name);
  }
  return shards;
}

uint64_t safetensors_header_bytes(std::string_view start) {
  uint64_t bytes = 0;
  if (start.size() >= sizeof(bytes)) start.copy(reinterpret_cast<char*>(&bytes), sizeof(bytes));
  return sizeof(bytes) + (bytes > kMaxHeaderBytes ? 0 : bytes);
}

Tensors list_safetensors_file(const fs::path& file) {
  Tensors tensors;
  add_file(file, tensors);
  return tensors;
}

Tensors list_safetensors(const fs::path& folder) {
  Tensors tensors;
  if (fs::exists(folder / kSingleWeightsFile)) {
    add_file(folder / kSingleWeightsFile, tensors);
  } else if (fs::exists(folder / kShardIndexFile)) {
    for (const std::string& shard : list_shards(folder / kShardIndexFile))
      add_file(folder / shard, tensors);
  } else {
    fail(
        "{} has no {}, nor a {} of its shards; if its weights are in another format, load them "
        "with transformers, whose save_pretrained writes that",
        folder.string(), kSingleWeightsFile, kShardIndexFile);
  }
  return tensors;
}

}  // namespace thimble::convert
