#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "format/model_generated.h"
#include "format/tiles.h"
#include "platform/status.h"

namespace thimble {

// The largest model that a file may describe. They keep 32-bit arithmetic on shapes from wrapping.
constexpr uint32_t kMaxLayers = 256;
constexpr uint32_t kMaxHeads = 256;
constexpr uint32_t kMaxHeadSize = 256;
constexpr uint32_t kMaxColumns = 1U << 17U;
constexpr uint32_t kMaxVocabulary = 1U << 20U;
constexpr uint32_t kMaxContextTokens = 1U << 24U;

// They share one decoder, and differ in which fields of a layer they set.
constexpr std::array<std::string_view, 4> kArchitectures = {"llama", "mistral", "qwen2", "qwen3"};

constexpr int32_t kNoRemainder = -1;

constexpr uint32_t kChecksumBlockBytes = 256 * kKiB;

// A .thm file whose head (the header and the metadata) has been verified: its checksum, its
// structure, and every size, index and offset in it. Code that holds one need check none of those.
class ModelFile {
 public:
  ModelFile() = default;

  // Reads only the head, so a mapped file's weights stay on disk. `data` must be 64-byte aligned
  // and outlive the result; `file_bytes` is the size of the whole file.
  static Result<ModelFile> open(const uint8_t* data, uint64_t file_bytes);

  // The weights are checked block by block, so that loading can share the work among threads.
  uint32_t block_count() const;
  uint64_t block_offset(uint32_t block) const;  // From the start of the file.
  uint32_t block_bytes(uint32_t block) const;
  Status verify_block(uint32_t block) const;

  const schema::Model& model() const { return *model_; }
  const schema::Decoder& decoder() const { return *model_->decoder(); }
  bool has_encoder() const { return model_->vision() != nullptr; }
  const schema::Encoder& encoder() const { return *model_->vision()->encoder(); }
  Matrix matrix(uint32_t index) const;

  const uint8_t* data() const { return data_; }
  uint64_t head_bytes() const { return head_bytes_; }      // A multiple of 64.
  uint64_t weight_bytes() const { return weight_bytes_; }  // Likewise; the rest of the file.

  // The head's checksum. The head holds the weights' checksums, so this identifies the whole file.
  uint64_t identity() const { return identity_; }

 private:
  const uint8_t* data_ = nullptr;
  const schema::Model* model_ = nullptr;
  uint64_t head_bytes_ = 0;
  uint64_t weight_bytes_ = 0;
  uint64_t identity_ = 0;
};

}  // namespace thimble
