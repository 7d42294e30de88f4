// The forward pass against the naive one.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "format/model_file.h"
#include "tests/runtime/models/decoder/naive_llama.h"
#include "tests/support/runner.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::testing {
namespace {

// What the integer matrices of an untied model stand for, as a checkpoint would hold them.
TinyWeights stored_weights(const TinyModel& model) {
  const ModelFile file = *ModelFile::open(model.bytes.data(), model.bytes.size());
  TinyWeights weights;
  const auto add_norm = [&](const std::string& name, const flatbuffers::Vector<float>* gain) {
    auto& norm = weights[name + ".weight"] = convert::FloatMatrix(1, gain->size());
    norm.values.assign(gain->begin(), gain->end());
  };
  const auto add = [&](uint32_t index, const flatbuffers::Vector<float>* gain = nullptr) {
    const Matrix matrix = file.matrix(index);
    auto& floats = weights[file.model().matrices()->Get(index)->name()->str()];
    floats = convert::FloatMatrix(matrix.rows, matrix.columns);
    convert::Strip strip;
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      if (row % kStripRows == 0)
        convert::hadamard(strip = convert::unpack_integers(matrix, row / kStripRows));
      for (uint32_t i = 0; i < matrix.columns; ++i) {
        floats[row][i] = strip[i][row % kStripRows] * (gain != nullptr ? gain->Get(i) : 1);
      }
    }
  };
  const schema::Decoder& decoder = file.decoder();
  add(decoder.embedding(), decoder.embedding_scale());
  for (uint32_t index = 0; index < decoder.layers()->size(); ++index) {
    const schema::Layer& layer = *decoder.layers()->Get(index);
    const std::string name = "model.layers." + std::to_string(index) + ".";
    add_norm(name + "input_layernorm", layer.attention_input_scale());
    add_norm(name + "post_attention_layernorm", layer.feed_forward_input_scale());
    for (const uint32_t matrix :
         {layer.query(), layer.key(), layer.value(), layer.gate(), layer.up()})
      add(matrix);
    add(layer.output(), layer.output_input_scale());
    add(layer.down(), layer.down_input_scale());
  }
  add_norm("model.norm", decoder.head_input_scale());
  add(decoder.head());
  return weights;
}

constexpr thimble_config kFp16Cache{.cache_type = THIMBLE_CACHE_FP16};

// Random weights magnify each rounding about five times. The first two are for the worst token.
constexpr double kFp16CacheError = 2e-3;
constexpr double kTieredCacheError = 0.2;
constexpr double kInt8Error = 0.09;
constexpr double kInt4Error = 0.7;

TEST_CASE("float weights give the naive logits, whatever the shape") {
  const std::vector<TinyShape> shapes = {
      {},
      {.layers = 3, .vocabulary = 321, .tied = false},
      {.query_heads = 3, .kv_heads = 3, .head_size = 8},
      {.query_heads = 6, .kv_heads = 2, .head_size = 24},
      {.hidden_size = 64,
       .intermediate_size = 128,
       .query_heads = 5,
       .kv_heads = 1,
       .head_size = 64},
      {.hidden_size = 50, .intermediate_size = 33, .query_heads = 7, .kv_heads = 1, .head_size = 6},
      {.query_heads = 2, .kv_heads = 2, .head_size = 96},
      {.layers = 1, .query_heads = 4, .kv_heads = 1, .head_size = 128},
      {.layers = 1, .query_heads = 2, .kv_heads = 1, .head_size = 256},
  };
  for (const TinyShape& shape : shapes) {
    CAPTURE(shape.head_size);
    CAPTURE(shape.layers);
    // The first is long enough for attention to merge segments.
    const Tokens tokens = random_tokens(&shape == shapes.data() ? 300 : 110);
    const Vector expected = NaiveLlama(shape, tiny_weights(shape)).run(tokens);
    const TinyModel model = make_tiny_model(shape, "fp32");
    CHECK(worst_token_error(Runner(model, kFp16Cache).evaluate(tokens), expected,
                            shape.vocabulary) < kFp16CacheError);
    CHECK(worst_token_error(Runner(model).evaluate(tokens), expected, shape.vocabulary) <
          kTieredCacheError);
  }
}

TEST_CASE("each type of weights stays within its error") {
  struct Case {
    std::string weights;
    uint32_t group_columns;
    std::vector<std::string> tensors;
    double error;
  };
  const std::vector<Case> cases = {
      {"fp16", 32, {}, kFp16CacheError},
      {"int8", 32, {}, kInt8Error},
      {"int4", 32, {}, kInt4Error},
      {"int4-fine", 32, {}, kInt4Error},
      {"int8",
       32,
       {"*q_proj*=fp32", "*v_proj*=fp16", "*gate_proj*=fp16", "lm_head*=fp32"},
       kInt8Error},
      {"fp16", 32, {"*k_proj*=int8", "*up_proj*=int4:64", "*down_proj*=int4:128"}, kInt4Error / 3},
  };
  // The second has rows longer than a product sums in integers.
  for (const TinyShape& shape :
       {TinyShape{}, TinyShape{.intermediate_size = 600, .head_size = 24, .tied = false}}) {
    const Tokens tokens = random_tokens(40);
    const Vector expected = NaiveLlama(shape, tiny_weights(shape)).run(tokens);
    for (const Case& one : cases) {
      CAPTURE(shape.tied);
      CAPTURE(one.weights);
      CAPTURE(one.group_columns);
      const TinyModel model = make_tiny_model(shape, one.weights, one.group_columns, one.tensors);
      CHECK(error_of(Runner(model, kFp16Cache).evaluate(tokens), expected) < one.error);
    }
  }
}

TEST_CASE("integer weights lose only the rounding of activations, beyond their own") {
  const TinyShape shape{.intermediate_size = 600, .tied = false};
  const Tokens tokens = random_tokens(40);
  for (const uint32_t group_columns : {32U, 64U, 128U}) {
    CAPTURE(group_columns);
    const TinyModel model = make_tiny_model(shape, "int4", group_columns, {"*k_proj*=int8"});
    const Vector expected = NaiveLlama(shape, stored_weights(model)).run(tokens);
    CHECK(error_of(Runner(model, kFp16Cache).evaluate(tokens), expected) < kInt8Error / 2);
  }
}

TEST_CASE("a head's remainder corrects the best logit") {
  const TinyShape shape{.tied = false};
  const Tokens tokens = random_tokens(40);
  const Vector expected = NaiveLlama(shape, tiny_weights(shape)).run(tokens);
  const auto error_of_best = [&](const std::string& head) {
    const TinyModel model = make_tiny_model(shape, "fp32", 32, {"lm_head*=" + head});
    const Logits logits = Runner(model, kFp16Cache).evaluate(tokens);
    double error = 0;
    for (auto row = expected.begin(); row != expected.end(); row += shape.vocabulary) {
      const auto best = std::max_element(row, row + shape.vocabulary);
      error += std::abs(logits[best - expected.begin()] - *best);
    }
    return error;
  };
  CHECK(error_of_best("int4-fine") < error_of_best("int4") / 4);
}

TEST_CASE("the commonest tokens are read and predicted with a remainder, and no others") {
  constexpr uint32_t kCommon = 32;
  const TinyShape shape{.vocabulary = 48 * kCommon};
  const TinyModel model = make_tiny_model(shape, "fp32", 32, {"lm_head*=int4"});
  const TinyModel without = edited(model, [](schema::ModelT& metadata) {
    metadata.matrices[metadata.decoder->head]->common_residual = kNoResidual;
  });
  // In the logits of the common tokens, and in those of as many others.
  const auto errors = [&](const TinyModel& one, const Tokens& tokens) {
    const Vector expected = NaiveLlama(shape, tiny_weights(shape)).run(tokens);
    const Logits logits = Runner(one, kFp16Cache).evaluate(tokens);
    std::array<double, 2> sums{};
    for (size_t at = 0; at < logits.size(); ++at) {
      const size_t band = at % shape.vocabulary / kCommon;
      if (band < sums.size()) sums[band] += std::abs(logits[at] - expected[at]);
    }
    return sums;
  };
  const Tokens common = {3, 31, 0, 17, 9, 16};
  CHECK(errors(model, common)[0] < errors(without, common)[0] / 4);
  CHECK(errors(model, common)[0] < errors(model, common)[1] / 4);
  const Tokens rare = {kCommon, 900, 41};
  CHECK(errors(model, rare)[1] == errors(without, rare)[1]);
}

TEST_CASE("a residual of 90,000 is carried") {
  constexpr float kGain = 0x1p19F;
  const TinyShape shape{.tied = false};
  const Tokens tokens = random_tokens(40);
  TinyWeights weights = tiny_weights(shape);
  convert::FloatMatrix& embedding = weights.at("model.embed_tokens.weight");
  for (float& value : embedding.values) value *= kGain;
  REQUIRE(std::ranges::max(embedding[tokens[0]]) > 90000);
  const Vector expected = NaiveLlama(shape, weights).run(tokens);

  for (const auto& [type, error] :
       {std::pair{"fp16", kFp16CacheError}, std::pair{"int8", kInt8Error}}) {
    const TinyModel model = edited(make_tiny_model(shape, type), [](schema::ModelT& metadata) {
      for (float& gain : metadata.decoder->embedding_scale) gain *= kGain;
    });
    CHECK(error_of(Runner(model, kFp16Cache).evaluate(tokens), expected) < error);
  }
}

}  // namespace
}  // namespace thimble::testing
