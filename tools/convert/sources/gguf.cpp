#include "tools/convert/sources/gguf.h"

#include <array>
#include <fstream>

#include "arena/checked.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/sources/stored_types.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Real headers take up to 16 MiB, and have under a million values in them.
constexpr uint64_t kMaxGgufHeaderBytes = 128 * kMiB;
constexpr uint64_t kMaxValues = 1U << 23U;
constexpr uint64_t kMaxEntries = 65536;
constexpr uint32_t kMaxDimensions = 4;
constexpr uint32_t kMaxArrayDepth = 4;
constexpr uint32_t kMaxParts = 1024;

std::string type_name(uint32_t id) {
  constexpr std::array kNames = {
      "F32",     "F16",    "Q4_0",    "Q4_1",  "Q4_2",   "Q4_3",  "Q5_0",  "Q5_1",
      "Q8_0",    "Q8_1",   "Q2_K",    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K",  "Q8_K",
      "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS",
      "I8",      "I16",    "I32",     "I64",   "F64",    "IQ1_M", "BF16"};
  return id < kNames.size() ? kNames[id] : fmt::format("number {}", id);
}

class Reader {
 public:
  explicit Reader(const fs::path& path) : path_(path), file_(path, std::ios::binary) {
    if (!fs::is_regular_file(path)) fail("{} is missing; download it again", path.string());
    if (!file_) fail("cannot read {}; check its permissions", path.string());
    file_bytes_ = fs::file_size(path);
  }

  // Returns the metadata.
  json read(Tensors& tensors) {
    read_signature();
    const uint64_t tensor_count = count(kMaxEntries);
    json metadata = json::object();
    for (uint64_t left = count(kMaxEntries); left > 0; --left) {
      const std::string key = text();
      metadata[key] = value(take<uint32_t>(), 0);
    }
    Tensors own;
    for (uint64_t left = tensor_count; left > 0; --left) {
      const std::string name = text();
      if (!own.emplace(name, tensor(name)).second || tensors.contains(name)) fail_header(path_);
    }

    const json stated = metadata.value("general.alignment", json(32U));
    if (!stated.is_number_unsigned() || stated == 0 || stated > kMiB) fail_header(path_);
    const uint64_t alignment = stated;
    for (auto& [name, one] : own) {
      one.offset = saturating_add(round_up(position_, alignment), one.offset);
      if (!fits(one.offset, one.bytes, file_bytes_))
        fail_cut(path_, saturating_add(one.offset, one.bytes));
    }
    tensors.merge(own);
    return metadata;
  }

  bool ran_out() const { return ran_out_; }

 private:
  std::string take(uint64_t bytes) {
    if (!fits(position_, bytes, kMaxGgufHeaderBytes)) fail_header(path_);
    ran_out_ = !fits(position_, bytes, file_bytes_);
    if (ran_out_) fail_cut(path_, position_ + bytes);
    std::string taken(static_cast<size_t>(bytes), '\0');
    if (!file_.read(taken.data(), std::ssize(taken))) fail("cannot read {}", path_.string());
    position_ += bytes;
    return taken;
  }

  template <class T>
  T take() {
    T number{};
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  uint64_t count(uint64_t most) {
    const auto number = take<uint64_t>();
    if (number > most) fail_header(path_);
    return number;
  }

  std::string text() { return take(take<uint64_t>()); }

  void read_signature() {
    const std::string magic = take(std::min<uint64_t>(file_bytes_, 4));
    if (magic != "GGUF") {
      refuse_lfs_pointer(path_, magic + take(std::min<uint64_t>(file_bytes_ - position_, 32)));
      fail(
          "{} is not a GGUF file; give one, or the folder that holds config.json and the "
          "safetensors weights",
          path_.string());
    }
    const auto version = take<uint32_t>();
    if (version >> 16U != 0)
      fail("{} is big-endian; get the little-endian GGUF file", path_.string());
    if (version != 2 && version != 3) {
      fail("{} is GGUF version {}; get a file of version 2 or 3", path_.string(), version);
    }
  }

  // As in parsed JSON, a whole number is unsigned unless it is negative.
  static json whole(int64_t number) {
    return number < 0 ? json(number) : json(static_cast<uint64_t>(number));
  }

  json value(uint32_t type, uint32_t depth) {
    if (++values_ > kMaxValues || depth > kMaxArrayDepth) fail_header(path_);
    switch (type) {
      case 0: return take<uint8_t>();
      case 1: return whole(take<int8_t>());
      case 2: return take<uint16_t>();
      case 3: return whole(take<int16_t>());
      case 4: return take<uint32_t>();
      case 5: return whole(take<int32_t>());
      case 6: return take<float>();
      case 7: return take<uint8_t>() != 0;
      case 8: return text();
      case 9: return array(depth);
      case 10: return take<uint64_t>();
      case 11: return whole(take<int64_t>());
      case 12: return take<double>();
      default: fail_header(path_);
    }
  }

  json array(uint32_t depth) {
    const auto type = take<uint32_t>();
    json items = json::array();
    for (uint64_t left = count(kMaxValues); left > 0; --left)
      items.push_back(value(type, depth + 1));
    return items;
  }

  StoredTensor tensor(const std::string& name) {
    StoredTensor one = {path_};
    const auto dimensions = take<uint32_t>();
    if (dimensions == 0 || dimensions > kMaxDimensions) fail_header(path_);
    while (one.shape.size() < dimensions) one.shape.insert(one.shape.begin(), take<uint64_t>());
    one.type = type_name(take<uint32_t>());
    one.offset = take<uint64_t>();
    const StoredType* type = find_stored_type(one.type);
    if (type == nullptr) {
      fail(
          "{} has the type {}, which Thimble cannot read; get the model's F16, Q8_0 or K-quant "
          "file",
          name, one.type);
    }
    one.bytes = type->bytes_of(one.values());
    return one;
  }

  fs::path path_;
  std::ifstream file_;
  uint64_t file_bytes_ = 0;
  uint64_t position_ = 0;
  uint64_t values_ = 0;
  bool ran_out_ = false;
};

}  // namespace

bool ends_in_gguf_header(const fs::path& path) {
  Reader reader(path);
  try {
    Tensors tensors;
    reader.read(tensors);
    return false;
  } catch (const host::Failure&) {
    return reader.ran_out();
  }
}

GgufFile read_gguf(const fs::path& path) {
  Tensors tensors;
  JsonConfig metadata(Reader(path).read(tensors), path.string());
  const uint32_t parts =
      metadata["split.count"] == 0 ? 1 : metadata.count("split.count", kMaxParts, 1);
  const auto ending = [&](uint32_t part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part, parts);
  };
  const std::string name = path.string();
  if (parts > 1 && !name.ends_with(ending(1))) {
    fail("{} is one of {} parts; give the first, whose name must end in {}", name, parts,
         ending(1));
  }
  for (uint32_t part = 2; part <= parts; ++part) {
    Reader(name.substr(0, name.size() - ending(1).size()) + ending(part)).read(tensors);
  }
  return {std::move(metadata), std::move(tensors)};
}

}  // namespace thimble::convert
