#include "format/model_file.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <string>

#include "format/header.h"
#include "tests/support/importance.h"
#include "tests/support/tiny_model.h"
#include "tools/convert/write/model_builder.h"

namespace thimble {
namespace {

using convert::Bytes;

const Bytes& good_file() {
  static const Bytes bytes =
      testing::make_tiny_model(
          {.layers = 1, .hidden_size = 16, .intermediate_size = 16, .head_size = 8}, "int4-fine",
          32, {"v_proj=fp16", "up_proj=int8"})
          .bytes;
  return bytes;
}

Status verify(const uint8_t* data, uint64_t bytes) {
  const Result<ModelFile> file = ModelFile::open(data, bytes);
  THIMBLE_TRY(file.status());
  for (uint32_t block = 0; block < file->end_block(); ++block) {
    THIMBLE_TRY(file->verify_block(block));
  }
  return {};
}

Status verify(const Bytes& bytes) { return verify(bytes.data(), bytes.size()); }

// Makes the head's checksums right again, as an attacker would.
Bytes resealed(Bytes bytes, const std::function<void(ModelHeader&)>& change = {}) {
  ModelHeader header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  header.metadata_checksum = checksum(&bytes[sizeof(header)], header.metadata_bytes);
  if (change) change(header);
  header.header_checksum = header.expected_checksum();
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

Code verify_changed(const std::function<void(schema::ModelT&)>& change) {
  const ModelFile file = *ModelFile::open(good_file().data(), good_file().size());
  schema::ModelT model;
  file.model().UnPackTo(&model);
  change(model);
  Bytes bytes = convert::write_head(model, file.weight_bytes());
  std::copy_n(file.weights(), file.weight_bytes(), std::back_inserter(bytes));
  return verify(bytes).code;
}

TEST_CASE("checksum blocks tile the weights") {
  const Bytes bytes = testing::make_tiny_model({}, "fp32").bytes;
  const Result<ModelFile> file = ModelFile::open(bytes.data(), bytes.size());
  REQUIRE(file.ok());
  CHECK(file->end_block() > 1);
  uint64_t offset = file->head_bytes();
  for (uint32_t block = 0; block < file->end_block(); ++block) {
    CHECK(file->block_offset(block) == offset);
    CHECK(file->verify_block(block).ok());
    offset += file->block_bytes(block);
  }
  CHECK(offset == bytes.size());
}

TEST_CASE("the identity depends on the weights") {
  const auto identity = [](uint32_t seed) {
    const Bytes bytes = testing::make_tiny_model({.seed = seed}, "fp32").bytes;
    return ModelFile::open(bytes.data(), bytes.size())->identity();
  };
  CHECK(identity(1) == identity(1));
  CHECK(identity(1) != identity(2));
}

TEST_CASE("a file cut at any length says how long it should be") {
  const Bytes& bytes = good_file();
  for (size_t length = 1; length < bytes.size(); ++length) {
    const Status status = verify(bytes.data(), length);
    REQUIRE(status.code == Code::truncated);
    REQUIRE(status.available == length);
    REQUIRE(status.needed == (length < sizeof(ModelHeader) ? sizeof(ModelHeader) : bytes.size()));
  }
}

TEST_CASE("any flipped bit is refused") {
  Bytes bytes = good_file();
  REQUIRE(verify(bytes).ok());
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    const size_t at = bit / 8;
    bytes[at] ^= static_cast<uint8_t>(1U << (bit % 8));
    const Code code = verify(bytes).code;
    REQUIRE(code != Code::ok);
    if (at >= offsetof(ModelHeader, metadata_bytes)) REQUIRE(code == Code::corrupt);
    bytes[at] = good_file()[at];
  }
}

TEST_CASE("foreign files are named") {
  const auto reason = [](const std::string& start) {
    const Status status = verify(Bytes(start.begin(), start.end()));
    CHECK(status.code == Code::not_a_model);
    return doctest::String(status.reason);
  };
  CHECK(reason("") == doctest::Contains("empty"));
  CHECK(reason("GGUF\3") == doctest::Contains("GGUF"));
  CHECK(reason("version https://git-lfs.github.com/spec/v1\n") == doctest::Contains("LFS"));
  CHECK(reason({"\x40\1\0\0\0\0\0\0{\"a\"", 12}) == doctest::Contains("safetensors"));
  CHECK(reason("hello") == doctest::Contains("thimble convert"));
}

TEST_CASE("each fault of the container has its own code") {
  Bytes longer = good_file();
  longer.push_back(0);
  CHECK(verify(longer).code == Code::corrupt);
  CHECK(verify(longer.data() + 1, good_file().size()).code == Code::misaligned);
  CHECK(verify(nullptr, 64).code == Code::invalid_argument);

  const auto with = [](auto change) { return verify(resealed(good_file(), change)).code; };
  CHECK(with([](ModelHeader& header) { header.version = kModelVersion + 1; }) == Code::unsupported);
  CHECK(with([](ModelHeader& header) { header.version = 0; }) == Code::corrupt);
  CHECK(with([](ModelHeader& header) { header.reserved[1] = 1; }) == Code::corrupt);
  CHECK(with([](ModelHeader& header) { header.metadata_bytes = ~63U; }) == Code::corrupt);
  CHECK(with([](ModelHeader& header) { header.weight_bytes = ~63ULL; }) == Code::truncated);
}

// A statement that changes `model`, or its `decoder`, first `layer`, first `matrix` or `head`.
#define CHECK_CHANGE(code, ...)                                        \
  CHECK(code == verify_changed([](schema::ModelT& model) {             \
          auto& decoder = *model.decoder;                              \
          [[maybe_unused]] auto& layer = *decoder.layers.front();      \
          [[maybe_unused]] auto& matrix = *model.matrices.front();     \
          [[maybe_unused]] auto& head = *model.matrices[decoder.head]; \
          __VA_ARGS__;                                                 \
        }))

TEST_CASE("hostile sizes are refused behind valid checksums") {
  CHECK_CHANGE(Code::ok, model.name = "renamed");
  CHECK_CHANGE(Code::unsupported, model.architecture = "mamba");
  CHECK_CHANGE(Code::corrupt, model.decoder->attention_scale = -1);
  CHECK_CHANGE(Code::corrupt, model.decoder->layers[0]->key_bias = {1});
  CHECK_CHANGE(Code::corrupt,
               model.decoder->layers[0]->query_norm.assign(model.decoder->head_size, 1));
  CHECK_CHANGE(Code::corrupt, model.decoder->layers[0]->window_tokens = UINT32_MAX);
  CHECK_CHANGE(Code::corrupt, model.block_checksums.clear());
  CHECK_CHANGE(Code::corrupt, model.stop_tokens.push_back(decoder.vocabulary));
  CHECK_CHANGE(Code::corrupt, ++decoder.hidden_size);
  CHECK_CHANGE(Code::corrupt, ++decoder.intermediate_size);
  CHECK_CHANGE(Code::corrupt, ++decoder.vocabulary);
  CHECK_CHANGE(Code::corrupt, decoder.kv_heads = 0);
  CHECK_CHANGE(Code::corrupt, decoder.kv_heads = 3);
  CHECK_CHANGE(Code::corrupt, decoder.query_heads += 1U << 29U);
  CHECK_CHANGE(Code::corrupt, ++decoder.head_size);
  CHECK_CHANGE(Code::corrupt, decoder.context_tokens = 0);
  CHECK_CHANGE(Code::corrupt, decoder.norm_epsilon = NAN);
  CHECK_CHANGE(Code::corrupt, decoder.norm_epsilon = -1);
  CHECK_CHANGE(Code::corrupt, decoder.rope_frequencies.pop_back());
  CHECK_CHANGE(Code::corrupt, decoder.layers.clear());
  CHECK_CHANGE(Code::corrupt, decoder.head_input_scale.pop_back());
  CHECK_CHANGE(Code::corrupt, decoder.embedding_scale[3] = INFINITY);
  CHECK_CHANGE(Code::corrupt, layer.attention_input_scale.pop_back());
  CHECK_CHANGE(Code::corrupt, layer.output_input_scale.pop_back());
  CHECK_CHANGE(Code::corrupt, layer.feed_forward_input_scale.push_back(1));
  CHECK_CHANGE(Code::corrupt, layer.down_input_scale[0] = NAN);
  CHECK_CHANGE(Code::corrupt, layer.retrieval_scores.pop_back());
  CHECK_CHANGE(Code::corrupt, layer.retrieval_scores[1] = 0);
  CHECK_CHANGE(Code::corrupt, layer.retrieval_scores[1] = 3e38F);
  CHECK_CHANGE(Code::corrupt, layer.key_error = NAN);
  using testing::add_importance;
  CHECK_CHANGE(Code::ok, add_importance(model));
  CHECK_CHANGE(Code::corrupt, add_importance(model), layer.importance.pop_back());
  CHECK_CHANGE(Code::corrupt, add_importance(model), layer.importance[0]->key_weights.pop_back());
  CHECK_CHANGE(Code::corrupt, add_importance(model), layer.importance[0]->value_weights.clear());
  CHECK_CHANGE(Code::corrupt, add_importance(model), layer.importance[0]->value_weights[1] = NAN);
  CHECK_CHANGE(Code::corrupt, add_importance(model), layer.importance[0]->bias = INFINITY);
}

TEST_CASE("hostile matrices are refused behind valid checksums") {
  CHECK_CHANGE(Code::unsupported, matrix.type = schema::WeightType{4});
  CHECK_CHANGE(Code::corrupt, matrix.type = schema::WeightType::int8);
  CHECK_CHANGE(Code::corrupt, matrix.group_columns = 0);
  CHECK_CHANGE(Code::corrupt, matrix.group_columns = 48);
  CHECK_CHANGE(Code::corrupt, matrix.columns = ~0U);
  CHECK_CHANGE(Code::corrupt, matrix.offset = 32);
  CHECK_CHANGE(Code::corrupt, matrix.offset = ~63ULL);
  CHECK_CHANGE(Code::corrupt, model.matrices.back()->offset += 64);
  CHECK_CHANGE(Code::corrupt, matrix.residual = 0);
  CHECK_CHANGE(Code::corrupt, layer.key = layer.query);
  CHECK_CHANGE(Code::corrupt, layer.down = 1000);
  CHECK_CHANGE(Code::corrupt, decoder.embedding = 0);
  CHECK_CHANGE(Code::corrupt, decoder.head = ~0U);
  CHECK_CHANGE(Code::corrupt, head.residual = -2);
  CHECK_CHANGE(Code::corrupt, head.residual = 0);
  CHECK_CHANGE(Code::corrupt, matrix.common_residual = 0);
  CHECK_CHANGE(Code::corrupt, head.common_residual = -2);
  CHECK_CHANGE(Code::corrupt, head.common_residual = 1000);
  CHECK_CHANGE(Code::corrupt, head.common_residual = static_cast<int32_t>(decoder.head));
  CHECK_CHANGE(Code::corrupt, head.residual = static_cast<int32_t>(decoder.head));
  CHECK_CHANGE(Code::corrupt, head.type = schema::WeightType::fp16, head.group_columns = 0);
}

// ModelFile::open verifies them by hand, to leave out geometry. This stops compiling if one is
// added.
[[maybe_unused]] void list_every_field(const schema::ModelT& model) {
  [[maybe_unused]] const auto& [name, architecture, decoder, matrices, tokenizer, chat, stop_tokens,
                                block_checksums, vision, geometry, successors, family, generation] =
      model;
}

TEST_CASE("whatever damaged metadata gets through keeps its matrices inside the file") {
  const uint64_t head_bytes = ModelFile::open(good_file().data(), good_file().size())->head_bytes();
  std::mt19937 random(1);
  uint32_t refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Bytes bytes = good_file();
    bytes[sizeof(ModelHeader) + random() % (head_bytes - sizeof(ModelHeader))] =
        static_cast<uint8_t>(random());
    bytes = resealed(std::move(bytes));
    const Result<ModelFile> file = ModelFile::open(bytes.data(), bytes.size());
    refused += file.ok() ? 0 : 1;
    for (uint32_t index = 0; file.ok() && index < file->model().matrices()->size(); ++index) {
      const Matrix matrix = file->matrix(index);
      REQUIRE(fits(matrix.data - bytes.data(), matrix.bytes(), bytes.size()));
    }
  }
  CHECK(refused > 100);
}

}  // namespace
}  // namespace thimble
