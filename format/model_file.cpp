#include "format/model_file.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "format/checksum.h"
#include "format/header.h"
#include "format/layer_tables.h"
#include "format/model_tables.h"
#include "format/prefix.h"

namespace thimble {
namespace {

// Half of what a FlatBuffer can address.
constexpr uint32_t kMaxMetadataBytes = 1024 * kMiB;

bool verify_decoder(flatbuffers::Verifier& verifier, const schema::Decoder* decoder) {
  if (!kLlamaOnly) return verifier.VerifyTable(decoder);
  return decoder == nullptr || verify_format_1_fields(verifier, *decoder);
}

// As schema::Model verifies itself, but without following the offset to a geometry model's tables.
struct ModelWithoutGeometry : private flatbuffers::Table {
  bool Verify(flatbuffers::Verifier& verifier) const {
    using schema::Model;
    if (!VerifyTableStart(verifier)) return false;
    for (const auto field :
         {Model::VT_NAME, Model::VT_ARCHITECTURE, Model::VT_MATRICES, Model::VT_BLOCK_CHECKSUMS}) {
      if (!VerifyOffsetRequired(verifier, field)) return false;
    }
    for (const auto field : {Model::VT_DECODER, Model::VT_TOKENIZER, Model::VT_CHAT,
                             Model::VT_STOP_TOKENS, Model::VT_VISION, Model::VT_GEOMETRY,
                             Model::VT_SUCCESSORS, Model::VT_FAMILY, Model::VT_GENERATION}) {
      if (!VerifyOffset(verifier, field)) return false;
    }
    const auto& model = reinterpret_cast<const Model&>(*this);
    return verifier.VerifyString(model.name()) && verifier.VerifyString(model.architecture()) &&
           verify_decoder(verifier, model.decoder()) && verifier.VerifyVector(model.matrices()) &&
           verifier.VerifyVectorOfTables(model.matrices()) &&
           verifier.VerifyTable(model.tokenizer()) && verifier.VerifyTable(model.chat()) &&
           verifier.VerifyVector(model.stop_tokens()) &&
           verifier.VerifyVector(model.successors()) && verifier.VerifyString(model.family()) &&
           verifier.VerifyVector(model.block_checksums()) && verifier.VerifyTable(model.vision()) &&
           verifier.EndTable();
  }
};

// Names the files that people most often pass in place of a model.
const char* describe_foreign(std::string_view start) {
  if (starts_with(start, "GGUF")) {
    return "this is a GGUF file, not a .thm model; make one with thimble convert";
  }
  if (starts_with(start, "version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model; fetch it with git lfs pull";
  }
  if (start.size() > 9 && start[7] == '\0' && start[8] == '{') {
    return "this is a safetensors file, not a .thm model; run thimble convert on its folder";
  }
  return "this is not a .thm model; make one with thimble convert";
}

Status cut_short(uint64_t needed, uint64_t available) {
  return {Code::truncated, "the model file is cut short; copy or convert it again", needed,
          available};
}

Result<ModelHeader> read_header(const uint8_t* data, uint64_t file_bytes) {
  const auto seen = static_cast<size_t>(std::min<uint64_t>(file_bytes, sizeof(ModelHeader)));
  if (std::memcmp(data, kModelMagic.data(), std::min(seen, kModelMagic.size())) != 0) {
    return Status{Code::not_a_model, describe_foreign({reinterpret_cast<const char*>(data), seen})};
  }
  if (seen < sizeof(ModelHeader)) return cut_short(sizeof(ModelHeader), file_bytes);

  ModelHeader header;
  std::memcpy(&header, data, sizeof(header));
  if (header.version > kModelVersion) {
    return Status{Code::unsupported,
                  "the model file is in a newer format; upgrade Thimble or convert it again"};
  }
  if (header.header_checksum != header.expected_checksum() || header.version == 0 ||
      header.reserved != ModelHeader{}.reserved || header.metadata_bytes > kMaxMetadataBytes ||
      header.metadata_bytes % kFileAlignment != 0 || header.weight_bytes % kFileAlignment != 0) {
    return Status{Code::corrupt, "the model file's header is damaged; copy or convert it again"};
  }

  const uint64_t stated =
      saturating_add(sizeof(header) + header.metadata_bytes, header.weight_bytes);
  if (stated > file_bytes) return cut_short(stated, file_bytes);
  if (stated < file_bytes) {
    return Status{Code::corrupt, "the model file has bytes past its end; copy or convert it again"};
  }
  return header;
}

}  // namespace

Result<ModelFile> ModelFile::open(const uint8_t* data, uint64_t file_bytes) {
  if (file_bytes == 0) {
    return Status{Code::not_a_model, "the model file is empty; make one with thimble convert"};
  }
  if (data == nullptr) return Status{Code::invalid_argument, "the model's address is null"};
  if (reinterpret_cast<uintptr_t>(data) % kFileAlignment != 0) {
    return Status{Code::misaligned, "the model's address is not a multiple of 64"};
  }
  if (static_cast<size_t>(file_bytes) != file_bytes) {
    return Status{Code::limit, "the model is larger than the address space", file_bytes, SIZE_MAX};
  }
  const Result<ModelHeader> header = read_header(data, file_bytes);
  THIMBLE_TRY(header.status());

  const uint8_t* metadata = data + sizeof(ModelHeader);
  flatbuffers::Verifier verifier(metadata, header->metadata_bytes);
  if (checksum(metadata, header->metadata_bytes) != header->metadata_checksum ||
      !verifier.VerifyBuffer<ModelWithoutGeometry>(schema::ModelIdentifier())) {
    return Status{Code::corrupt, "the model file's metadata is damaged; copy or convert it again"};
  }

  ModelFile file;
  file.model_ = schema::GetModel(metadata);
  file.head_bytes_ = sizeof(ModelHeader) + header->metadata_bytes;
  file.weights_ = data + file.head_bytes_;
  file.end_block_ = file.model_->block_checksums()->size();
  file.all_weight_bytes_ = header->weight_bytes;
  file.identity_ = header->header_checksum;
  THIMBLE_TRY(verify_model_tables(*file.model_, file.all_weight_bytes_));
  if (!kLlamaOnly && header->version < least_version(*file.model_)) {
    return Status{Code::corrupt, "the model's tables are newer than the format that it states"};
  }
  return file;
}

ModelFile ModelFile::part(uint32_t first_block, uint32_t end_block, const uint8_t* weights) const {
  ModelFile some = *this;
  some.weights_ = weights;
  some.first_block_ = first_block;
  some.end_block_ = end_block;
  return some;
}

uint64_t ModelFile::weight_bytes() const {
  return std::min(all_weight_bytes_, uint64_t{end_block_} * kChecksumBlockBytes) - first_offset();
}

bool ModelFile::has_at_hand(uint32_t matrix_index) const {
  return bytes_from(matrix_index) >= shape_of(*model_->matrices()->Get(matrix_index)).bytes();
}

uint64_t ModelFile::bytes_from(uint32_t matrix_index) const {
  if (matrix_index >= model_->matrices()->size()) return 0;
  const uint64_t offset = model_->matrices()->Get(matrix_index)->offset() - first_offset();
  return weight_bytes() - std::min(offset, weight_bytes());
}

uint64_t ModelFile::block_offset(uint32_t block) const {
  return head_bytes_ + uint64_t{block} * kChecksumBlockBytes;
}

uint32_t ModelFile::block_bytes(uint32_t block) const {
  const uint64_t left = all_weight_bytes_ - uint64_t{block} * kChecksumBlockBytes;
  return static_cast<uint32_t>(std::min<uint64_t>(left, kChecksumBlockBytes));
}

Status ModelFile::verify_block(uint32_t block) const {
  const uint8_t* bytes = weights_ + size_t{block - first_block_} * kChecksumBlockBytes;
  if (checksum(bytes, block_bytes(block)) != model_->block_checksums()->Get(block)) {
    return {Code::corrupt, "the model file's weights are damaged; copy or convert it again"};
  }
  return {};
}

Matrix ModelFile::matrix(uint32_t index) const {
  const schema::Matrix& entry = *model_->matrices()->Get(index);
  return {shape_of(entry), weights_ + (entry.offset() - first_offset())};
}

}  // namespace thimble
