#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "format/llama_only.h"
#include "format/model_generated.h"
#include "format/tiles.h"
#include "platform/status.h"

namespace thimble {

// The largest model that a file may describe. They keep 32-bit arithmetic on shapes from wrapping.
constexpr uint32_t kMaxLayers = 256;
constexpr uint32_t kMaxHeads = 256;
constexpr uint32_t kMaxHeadSize = 256;
constexpr uint32_t kMaxDecoderHeadSize = kLlamaOnly ? kMaxHeadSize : 512;
constexpr uint32_t kMaxColumns = 1U << 17U;
constexpr uint32_t kMaxVocabulary = 1U << 20U;
constexpr uint32_t kMaxContextTokens = 1U << 24U;
// In a decoder of format 2 that has both sliding layers and others.
constexpr uint32_t kMaxMixedWindowTokens = 1U << 16U;
constexpr uint32_t kMaxRopeTables = kLlamaOnly ? 1 : 2;
constexpr uint32_t kMaxTaps = 8;
// A delta rule's key and value sizes are multiples of this, up to kMaxHeadSize.
constexpr uint32_t kDeltaRuleSizeStep = 16;

// They share one decoder, and differ in which fields of a layer they set. Every later family is the
// first of them, so a new one needs no new reader.
constexpr std::array<std::string_view, 5> kArchitectures = {"decoder", "llama", "mistral", "qwen2",
                                                            "qwen3"};
constexpr std::string_view kGeometryArchitecture = "stream3r";

constexpr int32_t kNoResidual = -1;

constexpr uint32_t kChecksumBlockBytes = 256 * kKiB;

// A .thm file whose head (the header and the metadata) has been verified: its checksum, its
// structure, and every size, index and offset in it. Code that holds one need check none of those.
// A geometry model's own tables wait for verify_geometry_tables, which firmware need not link.
class ModelFile {
 public:
  ModelFile() = default;

  // Reads only the head, so a mapped file's weights stay on disk. `data` must be 64-byte aligned
  // and outlive the result; `file_bytes` is the size of the whole file.
  static Result<ModelFile> open(const uint8_t* data, uint64_t file_bytes);

  // The weights are checked block by block, so that loading can share the work among threads.
  uint32_t first_block() const { return first_block_; }
  uint32_t end_block() const { return end_block_; }
  uint64_t block_offset(uint32_t block) const;  // From the start of the file.
  uint32_t block_bytes(uint32_t block) const;
  Status verify_block(uint32_t block) const;

  // The same model with only some blocks of its weights at hand, which start at `weights`.
  ModelFile part(uint32_t first_block, uint32_t end_block, const uint8_t* weights) const;
  const uint8_t* weights() const { return weights_; }
  uint64_t weight_bytes() const;  // Those at hand; a multiple of 64.

  bool has_at_hand(uint32_t matrix_index) const;  // All of it.

  // The bytes at hand from the start of a matrix on. Zero if it is not at hand, or does not exist.
  uint64_t bytes_from(uint32_t matrix_index) const;

  const schema::Model& model() const { return *model_; }
  const schema::Decoder& decoder() const { return *model_->decoder(); }
  bool has_encoder() const { return model_->vision() != nullptr; }
  const schema::Encoder& encoder() const { return *model_->vision()->encoder(); }
  bool has_geometry() const { return model_->geometry() != nullptr; }
  const schema::Geometry& geometry() const { return *model_->geometry(); }
  Matrix matrix(uint32_t index) const;

  // The checkpoint's model_type.
  const char* family() const {
    return (model_->family() != nullptr ? model_->family() : model_->architecture())->c_str();
  }

  uint64_t head_bytes() const { return head_bytes_; }  // A multiple of 64.

  // The head's checksum. The head holds the weights' checksums, so this identifies the whole file.
  uint64_t identity() const { return identity_; }

 private:
  uint64_t first_offset() const { return uint64_t{first_block_} * kChecksumBlockBytes; }

  const schema::Model* model_ = nullptr;
  const uint8_t* weights_ = nullptr;
  uint32_t first_block_ = 0;
  uint32_t end_block_ = 0;
  uint64_t head_bytes_ = 0;
  uint64_t all_weight_bytes_ = 0;
  uint64_t identity_ = 0;
};

}  // namespace thimble
