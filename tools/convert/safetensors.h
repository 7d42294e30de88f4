#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/convert/buffers.h"

namespace thimble::convert {

constexpr const char* kSingleWeightsFile = "model.safetensors";
constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// The files that a shard index names. None can lead out of the index's folder.
std::set<std::string> list_shards(const std::filesystem::path& index);

struct StoredTensor {
  std::filesystem::path file;
  std::string type;
  std::vector<uint64_t> shape;
  uint64_t offset = 0;  // From the start of the file.
  uint64_t bytes = 0;
};

// The tensors of a folder, in one file or in shards. Opening reads only the headers.
class Safetensors {
 public:
  explicit Safetensors(const std::filesystem::path& folder);

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // Fails unless the tensor exists, has this shape and holds floats.
  void expect(const std::string& name, const std::vector<uint64_t>& shape) const;

  // Of a tensor that was expected. A vector comes as one row, and any other tensor has a row for
  // each step of its first index. Fails on NaN and infinity.
  FloatMatrix read(const std::string& name) const;

 private:
  void add_file(const std::filesystem::path& path);

  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace thimble::convert
