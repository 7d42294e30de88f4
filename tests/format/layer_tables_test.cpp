#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <random>

#include "format/header.h"
#include "format/layer_tables.h"
#include "format/layers.h"
#include "format/model_file.h"
#include "tests/support/tiny_families.h"
#include "tools/convert/write/model_builder.h"

namespace thimble {
namespace {

const convert::Bytes& file_of(std::string_view family) {
  static std::map<std::string_view, convert::Bytes> files;
  if (!files.contains(family)) {
    files[family] = testing::make_tiny_model({.layers = 6,
                                              .hidden_size = 16,
                                              .intermediate_size = 16,
                                              .head_size = 8,
                                              .family = family},
                                             "int8")
                        .bytes;
  }
  return files.at(family);
}

ModelHeader header_of(const convert::Bytes& bytes) {
  ModelHeader header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  return header;
}

Status open_with(convert::Bytes bytes, ModelHeader header) {
  header.metadata_checksum = checksum(&bytes[sizeof(header)], header.metadata_bytes);
  header.header_checksum = header.expected_checksum();
  std::memcpy(bytes.data(), &header, sizeof(header));
  return ModelFile::open(bytes.data(), bytes.size()).status();
}

Status open_changed(std::string_view family, const std::function<void(schema::ModelT&)>& change) {
  const ModelFile file = *ModelFile::open(file_of(family).data(), file_of(family).size());
  schema::ModelT model;
  file.model().UnPackTo(&model);
  change(model);
  convert::Bytes bytes = convert::write_head(model, file.weight_bytes());
  bytes.resize(bytes.size() + file.weight_bytes());
  return ModelFile::open(bytes.data(), bytes.size()).status();
}

// A statement that changes the `model`, its `decoder` or its `layers`, and a word of the reason.
#define CHECK_REFUSED(family, word, ...)                                   \
  {                                                                        \
    const Status status = open_changed(family, [](schema::ModelT& model) { \
      auto& decoder = *model.decoder;                                      \
      [[maybe_unused]] auto& layers = decoder.layers;                      \
      __VA_ARGS__;                                                         \
    });                                                                    \
    REQUIRE_FALSE(status.ok());                                            \
    CHECK(doctest::String(status.reason) == doctest::Contains(word));      \
  }

TEST_CASE("a file is format 2 only if an older reader would misread it") {
  CHECK(header_of(file_of("llama")).version == 1);
  for (const std::string_view family : testing::kTinyFamilies) {
    ModelHeader header = header_of(file_of(family));
    CHECK(header.version == 2);
    CHECK(open_changed(family, [](schema::ModelT&) {}).ok());
    CHECK(
        std::string_view(ModelFile::open(file_of(family).data(), file_of(family).size())->family())
            .starts_with(family));
    header.version = 1;
    CHECK(open_with(file_of(family), header).code == Code::corrupt);
  }
}

TEST_CASE("a faulty convolution or delta rule is refused") {
  CHECK_REFUSED("lfm2", "convolution", layers[0]->short_convolution->convolution->taps = 0);
  CHECK_REFUSED("lfm2", "convolution", ++layers[0]->short_convolution->convolution->taps);
  CHECK_REFUSED("lfm2", "convolution", layers[0]->short_convolution->convolution->bias.pop_back());
  CHECK_REFUSED("lfm2", "convolution", layers[0]->short_convolution->convolution->weights[5] = NAN);
  CHECK_REFUSED("lfm2", "matrix", layers[0]->short_convolution->before = layers[1]->query);
  CHECK_REFUSED("lfm2", "matrix", layers[0]->short_convolution->after = 1000);
  CHECK_REFUSED("lfm2", "bias", layers[0]->short_convolution->value_bias.pop_back());
  CHECK_REFUSED("lfm2", "input scale", layers[0]->output_input_scale.pop_back());
  CHECK_REFUSED("lfm2", "matrix", layers[0]->short_convolution.reset());
  CHECK_REFUSED("lfm2", "share", layers[4]->kv_layer = 1, layers.pop_back());

  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->key_heads = 0);
  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->key_heads = 3);
  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->value_heads += 1U << 28U);
  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->key_size = 24);
  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->value_size = 512);
  CHECK_REFUSED("qwen3_5", "delta rule", layers[0]->delta_rule->decay_rates[1] = 0.5F);
  CHECK_REFUSED("qwen3_5", "matrix", layers[0]->delta_rule->key_size = 16);
  CHECK_REFUSED("qwen3_5", "matrix", layers[0]->delta_rule->gate = layers[0]->delta_rule->qkv);
  CHECK_REFUSED("qwen3_5", "bias", layers[0]->delta_rule->rates_bias.clear());
  CHECK_REFUSED("qwen3_5", "convolution", layers[0]->delta_rule->convolution->taps = kMaxTaps + 1);
  CHECK_REFUSED("qwen3_5", "two mixers",
                convert::make_table(convert::make_table(layers[0]->short_convolution).convolution));
}

TEST_CASE("attention that does not fit its layer is refused") {
  CHECK_REFUSED("qwen3_5", "gates", ++layers[1]->gate_columns);
  CHECK_REFUSED("lfm3", "matrix", layers[1]->gate_columns = 0);
  CHECK_REFUSED("smollm3", "RoPE", layers[1]->rope_table = 2);
  CHECK_REFUSED("smollm3", "RoPE", decoder.more_rope_tables[0]->frequencies.pop_back());
  CHECK_REFUSED("smollm3", "RoPE", decoder.more_rope_tables[0]->frequencies.push_back(0));
  CHECK_REFUSED("smollm3", "too many",
                convert::make_table(decoder.more_rope_tables.emplace_back()));
  CHECK_REFUSED("gemma3", "size", layers[0]->kv_heads = decoder.kv_heads + 1);
  CHECK_REFUSED("gemma3", "size", layers[0]->head_size = 2 * decoder.head_size);
  CHECK_REFUSED("gemma3", "size", layers[0]->intermediate_size = decoder.intermediate_size + 1);
  CHECK_REFUSED("gemma3", "norm", layers[0]->mixer_output_norm.pop_back());
  CHECK_REFUSED("gemma3", "norm", layers[0]->feed_forward_output_norm[0] = INFINITY);
  CHECK_REFUSED("gemma3", "window", layers[0]->window_tokens = kMaxMixedWindowTokens + 1);
  CHECK_REFUSED("gemma3", "activation", decoder.activation = Activation{2});
  CHECK_REFUSED("gemma3", "cap", decoder.logit_cap = -1);
  CHECK_REFUSED("gemma4", "RoPE", layers[0]->rope_table = 0);
  CHECK_REFUSED("gemma4", "one kind", layers[0]->window_tokens = 0);
  CHECK_REFUSED("gemma4", "norm", layers[0]->output_scale = NAN);
}

TEST_CASE("keys are shared only by the last layers, and with an owner that fits") {
  CHECK_REFUSED("gemma4", "last layers", layers[4]->kv_layer = 4);
  CHECK_REFUSED("gemma4", "last layers", layers[4]->kv_layer = 1000);
  CHECK_REFUSED("gemma4", "last layers", layers[2]->kv_layer = 0);
  CHECK_REFUSED("gemma4", "shares keys", layers[4]->kv_layer = 3);
  CHECK_REFUSED("gemma4", "shares keys", layers[5]->kv_layer = 4);
  CHECK_REFUSED("gemma4", "shares keys", ++layers[4]->window_tokens);
  CHECK_REFUSED("gemma4", "shares keys", layers[4]->kv_heads = 1);
  CHECK_REFUSED("lfm2", "shares keys", layers[5]->kv_layer = 4);
}

TEST_CASE("a per-layer embedding must fit, and lie apart") {
  CHECK_REFUSED("gemma4", "go together", decoder.per_layer_embedding.reset());
  CHECK_REFUSED("gemma4", "go together", layers[3]->per_layer_input.reset());
  CHECK_REFUSED("gemma4", "missing", layers.pop_back());
  CHECK_REFUSED("gemma4", "missing", decoder.per_layer_embedding->scale.pop_back());
  CHECK_REFUSED("gemma4", "missing", decoder.per_layer_embedding->matrix = 1000);
  CHECK_REFUSED("gemma4", "apart", model.matrices.back()->offset -= 64);
  CHECK_REFUSED("gemma4", "apart", model.matrices.front()->offset = model.matrices.back()->offset);
  CHECK_REFUSED("gemma4", "matrix",
                layers[1]->per_layer_input->gate = layers[1]->per_layer_input->down);
  CHECK_REFUSED("gemma4", "input scale", layers[1]->per_layer_input->down_input_scale.pop_back());
  CHECK_REFUSED("gemma4", "norm", layers[1]->per_layer_input->projection_norm.pop_back());
}

TEST_CASE("a microcontroller's short verifier agrees with the generated one") {
  schema::DecoderT tables;
  ModelFile::open(file_of("llama").data(), file_of("llama").size())->decoder().UnPackTo(&tables);
  tables.layers.resize(1);
  tables.attention_scale = 2;
  schema::LayerT& layer = *tables.layers[0];
  for (auto* floats : {&layer.query_bias, &layer.key_bias, &layer.value_bias, &layer.output_bias,
                       &layer.query_norm, &layer.key_norm})
    floats->assign(2, 1);
  layer.query = layer.window_tokens = tables.embedding = 1;
  layer.key_error = 1;
  layer.fp16_keys = true;
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Decoder::Pack(builder, &tables));

  uint32_t refused = 0;
  for (size_t bit = 8 * sizeof(flatbuffers::uoffset_t); bit < 8 * builder.GetSize(); ++bit) {
    convert::Bytes bytes(builder.GetBufferPointer(),
                         builder.GetBufferPointer() + builder.GetSize());
    bytes[bit / 8] ^= static_cast<uint8_t>(1U << (bit % 8));
    const auto& decoder = *flatbuffers::GetRoot<schema::Decoder>(bytes.data());
    flatbuffers::Verifier ours(bytes.data(), bytes.size());
    flatbuffers::Verifier theirs(bytes.data(), bytes.size());
    const bool accepted = verify_format_1_fields(ours, decoder) && is_format_1(decoder);
    REQUIRE(accepted == (decoder.Verify(theirs) && is_format_1(decoder)));
    refused += accepted ? 0 : 1;
  }
  CHECK(refused > 500);
}

TEST_CASE("damaged metadata of any family is read without a fault") {
  std::mt19937 random(1);
  for (const std::string_view family : testing::kTinyFamilies) {
    const ModelHeader header = header_of(file_of(family));
    uint32_t refused = 0;
    for (int trial = 0; trial < 300; ++trial) {
      convert::Bytes bytes = file_of(family);
      bytes[sizeof(header) + random() % header.metadata_bytes] = static_cast<uint8_t>(random());
      refused += open_with(bytes, header).ok() ? 0 : 1;
    }
    CHECK(refused > 10);
  }
}

}  // namespace
}  // namespace thimble
