#include "tools/convert/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "arena/checked.h"
#include "kernels/numerics.h"
#include "tools/convert/failure.h"
#include "tools/convert/text/json_file.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

[[noreturn]] void fail_cut(const fs::path& path, uint64_t needed, uint64_t available) {
  fail("{} is cut short: it has {} bytes and needs at least {}; download it again", path.string(),
       available, needed);
}

uint64_t value_bytes(const StoredTensor& tensor) { return tensor.type == "F32" ? 4 : 2; }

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
  if (start.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights; run git lfs pull in its folder", path.string());
  }
  uint64_t bytes = 0;
  if (file_bytes <= sizeof(bytes)) fail_cut(path, sizeof(bytes) + 1, file_bytes);
  start.copy(reinterpret_cast<char*>(&bytes), sizeof(bytes));
  if (bytes > kMaxHeaderBytes || start[sizeof(bytes)] != '{') {
    fail("{} is not a safetensors file; download it again", path.string());
  }
  if (!fits(sizeof(bytes), bytes, file_bytes)) fail_cut(path, sizeof(bytes) + bytes, file_bytes);
  std::string header(static_cast<size_t>(bytes), '\0');
  read_at<char>(path, sizeof(bytes), header);
  return header;
}

}  // namespace

std::set<std::string> list_shards(const fs::path& index) {
  const nlohmann::json json = read_json(index);
  if (!json.contains("weight_map")) fail("{} has no weight_map", index.string());
  std::set<std::string> shards;
  for (const nlohmann::json& entry : json["weight_map"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : "";
    const bool plain = std::ranges::all_of(name, [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    });
    if (!plain || !name.ends_with(".safetensors")) {
      fail("{} names a shard that is not a safetensors file beside it", index.string());
    }
    shards.insert(name);
  }
  return shards;
}

Safetensors::Safetensors(const fs::path& folder) {
  if (fs::exists(folder / kSingleWeightsFile)) {
    add_file(folder / kSingleWeightsFile);
  } else if (fs::exists(folder / kShardIndexFile)) {
    for (const std::string& shard : list_shards(folder / kShardIndexFile)) add_file(folder / shard);
  } else {
    fail("{} has no {}; only weights in the safetensors format can be converted", folder.string(),
         kSingleWeightsFile);
  }
}

void Safetensors::add_file(const fs::path& path) {
  if (!fs::is_regular_file(path)) fail("{} is missing; download it again", path.string());
  const uint64_t file_bytes = fs::file_size(path);
  const std::string header = read_header(path, file_bytes);
  const uint64_t data_offset = sizeof(uint64_t) + header.size();
  uint64_t needed_bytes = 0;
  try {
    const nlohmann::json entries = nlohmann::json::parse(header);
    for (const auto& [name, entry] : entries.items()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
      if (begin > end) fail("{} has a damaged header; download it again", path.string());
      needed_bytes = std::max(needed_bytes, saturating_add(data_offset, end));
      const StoredTensor tensor = {path, entry.at("dtype").get<std::string>(),
                                   entry.at("shape").get<std::vector<uint64_t>>(),
                                   data_offset + begin, end - begin};
      if (!tensors_.emplace(name, tensor).second) fail("two shards hold the tensor {}", name);
    }
  } catch (const nlohmann::json::exception&) {
    fail("{} has a damaged header; download it again", path.string());
  }
  if (needed_bytes > file_bytes) fail_cut(path, needed_bytes, file_bytes);
}

void Safetensors::expect(const std::string& name, const std::vector<uint64_t>& shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("the checkpoint lacks the tensor {}", name);
  const StoredTensor& tensor = found->second;
  if (tensor.type != "F32" && tensor.type != "F16" && tensor.type != "BF16") {
    fail("{} has the type {}; convert a checkpoint in BF16, F16 or F32", name, tensor.type);
  }
  if (tensor.shape != shape) {
    fail("{} has the shape [{}], but config.json implies [{}]", name, fmt::join(tensor.shape, ", "),
         fmt::join(shape, ", "));
  }
  uint64_t bytes = value_bytes(tensor);
  for (const uint64_t extent : shape) bytes = saturating_multiply(bytes, extent);
  if (tensor.bytes != bytes) {
    fail("{} has {} bytes where its shape needs {}; download {} again", name, tensor.bytes, bytes,
         tensor.file.string());
  }
}

FloatMatrix Safetensors::read(const std::string& name) const {
  const StoredTensor& tensor = tensors_.at(name);
  const uint64_t rows = tensor.shape.size() > 1 ? tensor.shape.front() : 1;
  const uint64_t columns = tensor.bytes / value_bytes(tensor) / rows;
  FloatMatrix matrix(static_cast<uint32_t>(rows), static_cast<uint32_t>(columns));
  if (tensor.type == "F32") {
    read_at<float>(tensor.file, tensor.offset, matrix.values);
  } else {
    std::vector<uint16_t> stored(matrix.values.size());
    read_at<uint16_t>(tensor.file, tensor.offset, stored);
    if (tensor.type == "F16") {
      std::ranges::transform(stored, matrix.values.begin(), kernels::half_to_float);
    } else {
      std::ranges::transform(stored, matrix.values.begin(),
                             [](uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
    }
  }
  if (!std::ranges::all_of(matrix.values, [](float value) { return std::isfinite(value); })) {
    fail("{} holds NaN or infinity; the checkpoint is damaged", name);
  }
  return matrix;
}

}  // namespace thimble::convert
