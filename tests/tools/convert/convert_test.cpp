#include "tools/convert/convert.h"

#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "platform/workers.h"
#include "tests/tools/convert/tiny_folder.h"
#include "tools/convert/calibrate/correction.h"
#include "tools/convert/calibrate/language_model.h"
#include "tools/convert/calibrate/loaded_model.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kContext = 64;
constexpr testing::TinyShape kShape = {.context_tokens = kContext};

uint32_t token_at(uint32_t at) { return (at * 89 + 7) % kShape.vocabulary; }

std::vector<float> logits_of(ModelBuilder builder) {
  const LoadedModel model(builder.seal(), 1, kContext, 1);
  Tokens tokens;
  for (uint32_t at = 0; at < kContext; ++at) tokens.push_back(token_at(at));
  std::vector<float> logits(size_t{kContext} * kShape.vocabulary);
  check(thimble_evaluate(model.sessions().front(), tokens.data(), kContext, logits.data()));
  return logits;
}

double relative_error(const std::vector<float>& exact, ModelBuilder builder) {
  const std::vector<float> logits = logits_of(std::move(builder));
  double error = 0;
  double size = 0;
  for (size_t at = 0; at < exact.size(); ++at) {
    error += std::pow(logits[at] - exact[at], 2);
    size += std::pow(exact[at], 2);
  }
  return std::sqrt(error / size);
}

TEST_CASE("every type computes the checkpoint's logits, as closely as its bits allow") {
  for (const bool tied : {true, false}) {
    const TinyFolder folder({.context_tokens = kContext, .tied = tied});
    const std::vector<float> exact = logits_of(folder.convert());
    const auto error = [&](const Recipe& recipe) {
      return relative_error(exact, folder.convert(recipe));
    };
    CHECK(error(Recipe("fp16")) < 0.002);
    CHECK(error(Recipe("int8")) < 0.08);
    CHECK(error(Recipe("int4")) < 0.45);
    CHECK(error(Recipe("fp32", 32, {"k_proj=int8", "up_proj=int8", "q_proj=fp16"})) < 0.04);
    CHECK(error(Recipe("fp32", 32, {"lm_head=int4-fine", "embed_tokens=int4-fine"})) <
          0.5 * error(Recipe("fp32", 32, {"lm_head=int4", "embed_tokens=int4"})));
  }
}

TEST_CASE("calibration lowers the error, and threads do not change the file") {
  // As in a trained model, a few directions carry most of the residual stream.
  TinyFolder folder({.context_tokens = kContext, .tied = false});
  FloatMatrix& embedding = folder.weights[kEmbeddingName];
  for (uint32_t token = 0; token < embedding.rows; ++token) {
    for (uint32_t channel = embedding.columns; channel-- > 0;)
      embedding[token][channel] += 16 * embedding[token][channel % 6];
  }
  folder.save();
  const Recipe recipe("int4", 32, {"v_proj=int8", "up_proj=int4:128", "q_proj=fp16"});
  ModelBuilder calibrated = folder.convert(recipe, 1536, 1);
  CHECK(folder.convert(recipe, 1536, 3).whole_file() == calibrated.whole_file());
  const std::vector<float> exact = logits_of(folder.convert());
  CHECK(relative_error(exact, std::move(calibrated)) <
        0.9 * relative_error(exact, folder.convert(recipe)));
}

TEST_CASE("a correction lowers the error that earlier matrices leave") {
  // With no attention, an error depends only on its token, and so can be predicted.
  TinyFolder folder(kShape);
  for (auto& [name, weights] : folder.weights) {
    if (name.ends_with("o_proj.weight")) std::ranges::fill(weights.values, 0.0F);
  }
  folder.save();
  Progress silent;
  const Checkpoint checkpoint(folder.path(), silent);
  const std::vector<float> exact = logits_of(folder.convert());
  std::vector<Sample> samples(32);
  std::mt19937 random;
  for (Sample& sample : samples) {
    // The tokens that are scored, in other orders.
    for (uint32_t at = 0; at < kContext; ++at)
      sample.tokens.push_back(token_at(static_cast<uint32_t>(random() % kContext)));
  }
  const auto error = [&](bool corrects) {
    schema::ModelT base;
    const Options options = {"tiny", Recipe("int8", 32, {"gate_proj=int4", "up_proj=int4"})};
    ModelBuilder builder = start_conversion(checkpoint, options, base, silent).builder;
    CHECK(Corrector::is_worthwhile(checkpoint.config(), builder, samples.size() * kContext));
    CHECK_FALSE(Corrector::is_worthwhile(checkpoint.config(), builder, kContext));
    Packer packer = {checkpoint.tensors(), builder};
    const Context context = {checkpoint, base, 1, silent};
    quantize_decoder(context, survey_decoder(context, /*measures=*/false, builder), samples,
                     corrects, packer);
    return relative_error(exact, std::move(builder));
  };
  CHECK(error(true) < 0.9 * error(false));
}

TEST_CASE("bytes go to the matrices that matter, within the size, and rules still hold") {
  // Hardly anything reaches the output but through the first layer's attention.
  TinyFolder folder({.layers = 4, .context_tokens = kContext});
  for (auto& [name, weights] : folder.weights) {
    const bool is_late_output =
        name.ends_with("o_proj.weight") && !name.starts_with("model.layers.0");
    if (!is_late_output && !name.ends_with("down_proj.weight")) continue;
    for (float& value : weights.values) value /= 1000;
  }
  folder.save();
  const auto first_up = [](const ModelBuilder& builder) {
    return builder.matrix(builder.model.decoder->layers[0]->up);
  };
  const size_t plain_bytes = folder.convert(Recipe()).whole_file().size();
  ModelBuilder usual = folder.convert(Recipe(), 64);
  CHECK(usual.whole_file().size() <= plain_bytes + kShape.vocabulary * sizeof(uint64_t) + kKiB);
  const auto coarse_matrices = [](const ModelBuilder& builder) {
    return std::ranges::count_if(builder.model.matrices, [](const auto& matrix) {
      return matrix->name.starts_with("model.layers.") && matrix->group_columns > 32;
    });
  };
  CHECK(coarse_matrices(usual) > 0);
  CHECK(coarse_matrices(folder.convert(
            {.recipe = Recipe(), .calibration_tokens = 64, .moves_bytes = false})) == 0);

  Options options = {"tiny", Recipe("int4", 32, {"layers.1.*.v_proj=int4:128"}), 0};
  options.most_bytes = plain_bytes * 5 / 4;
  ModelBuilder fitted = folder.convert(options);
  CHECK(fitted.whole_file().size() <= options.most_bytes);
  CHECK(first_up(fitted).type == WeightType::int4);
  CHECK(fitted.matrix(fitted.model.decoder->layers[0]->value).type == WeightType::int8);
  CHECK(fitted.matrix(fitted.model.decoder->layers[1]->value).group_columns == 128);
  options.threads = 3;
  CHECK(folder.convert(options).whole_file() == fitted.whole_file());
}

TEST_CASE("the report ranks recipes, on the same thousand tokens whatever the context") {
  const TinyFolder folder(kShape);
  Progress silent;
  double last_nats = 0;
  for (const char* type : {"int8", "int4", "int4:128"}) {
    const Options options = {.recipe = Recipe(type), .calibration_tokens = 0, .measures = true};
    const Divergence found = *convert_checkpoint(folder.path(), options, silent).divergence;
    CHECK(found.tokens == 1024);
    CHECK(found.nats > last_nats);
    last_nats = found.nats;
  }
}

TEST_CASE("a conversion may have more threads than the runtime takes") {
  const TinyFolder folder({.layers = 1, .context_tokens = kContext});
  CHECK(folder.convert(Recipe(), 0, platform::kMaxThreads + 1).whole_file() ==
        folder.convert(Recipe()).whole_file());
}

TEST_CASE("weights that wait on disk give the same file, and leave nothing there") {
  const TinyFolder folder(kShape);
  const testing::TemporaryFolder disk;
  Options options;
  options.calibration_tokens = 0;
  const Bytes expected = folder.convert(options).whole_file();
  options.spill_folder = disk.path();
  options.spill_bytes = 0;
  CHECK(folder.convert(options).whole_file() == expected);
  CHECK(std::filesystem::is_empty(disk.path()));
}

TEST_CASE("a calibration text is used, and topped up if it is short") {
  const TinyFolder folder(kShape);
  const auto with_text = [&](const std::string& text) {
    std::ofstream(folder.path() / "text") << text;
    return folder.convert(Recipe(), 256, 1, folder.path() / "text").whole_file();
  };
  CHECK(with_text("a") != with_text("b"));
  CHECK(with_text(std::string(999, 'x')) != with_text(std::string(999, 'y')));
  CHECK_THROWS_WITH(with_text(""), doctest::Contains("cannot read any text"));
}

TEST_CASE("dead channels, dead matrices and a context of one token convert") {
  TinyFolder folder({.context_tokens = 1});
  folder.weights["model.layers.0.input_layernorm.weight"][0][3] = 0;
  std::ranges::fill(folder.weights["model.layers.1.mlp.up_proj.weight"].values, 0.0F);
  folder.save();
  folder.convert(Recipe(), 64);
  folder.configure(R"({"max_position_embeddings": 64})");
  CHECK(relative_error(logits_of(folder.convert()), folder.convert(Recipe(), 1024)) < 0.45);
}

TEST_CASE("retrieval scores are measured on every route, and do not depend on it") {
  const TinyFolder folder(kShape);
  const ModelBuilder exact = folder.convert();
  const ModelBuilder quick = folder.convert(Recipe());
  for (uint32_t layer = 0; layer < kShape.layers; ++layer) {
    const schema::LayerT& measured = *exact.model.decoder->layers[layer];
    CHECK(measured.retrieval_scores == quick.model.decoder->layers[layer]->retrieval_scores);
    CHECK(measured.retrieval_scores[0] != measured.retrieval_scores[1]);
    CHECK(measured.key_error > 0);
    CHECK_FALSE(measured.fp16_keys);
  }
}

}  // namespace
}  // namespace thimble::convert
