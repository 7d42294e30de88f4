#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "tools/convert/sources/tensors.h"

namespace thimble::convert {

constexpr const char* kSingleWeightsFile = "model.safetensors";
constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// The files that a shard index names. None can lead out of the index's folder.
std::set<std::string> list_shards(const std::filesystem::path& index);

// How many first bytes of the file are its header, as far as these tell.
uint64_t safetensors_header_bytes(std::string_view start);

// Only its header is read.
Tensors list_safetensors_file(const std::filesystem::path& file);

// The tensors of a folder, in one file or in shards. It reads only the headers.
Tensors list_safetensors(const std::filesystem::path& folder);

}  // namespace thimble::convert
