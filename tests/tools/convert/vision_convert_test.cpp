#include <doctest/doctest.h>

#include <cmath>

#include "tests/support/runner.h"
#include "tests/support/tiny_tokenizer.h"
#include "tests/tools/convert/tiny_folder.h"
#include "tools/convert/calibrate/calibration_tiles.h"
#include "tools/convert/calibrate/language_model.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/calibrate/synthetic_images.h"
#include "tools/host/pictures/picture.h"

namespace thimble::convert {
namespace {

using doctest::Contains;

constexpr testing::TinyVision kVision = {.tile_patches = 6, .picture_pixels = 24};
constexpr testing::TinyShape kVisionShape = {.layers = 1, .context_tokens = 96, .vision = kVision};
constexpr uint32_t kSide = kVision.tile_patches * kVision.patch_pixels;

// Calibration uses the seeds from zero up.
constexpr uint32_t kUnseenSeed = 100;

double picture_error(std::span<const float> exact, std::span<const float> values) {
  REQUIRE(exact.size() == values.size());
  double error = 0;
  double size = 0;
  for (size_t at = 0; at < exact.size(); ++at) {
    error += std::pow(values[at] - exact[at], 2);
    size += std::pow(exact[at], 2);
  }
  return std::sqrt(error / size);
}

// What the runtime predicts after each of a few pictures.
std::vector<float> picture_logits(ModelBuilder builder) {
  const testing::TinyModel model = {builder.whole_file()};
  const testing::Runner runner(model, {.cache_tokens = 96, .cache_type = THIMBLE_CACHE_FP16});
  testing::must(thimble_enable_images(runner.runtime()));
  std::vector<float> logits;
  for (uint32_t seed = kUnseenSeed; seed < kUnseenSeed + 8; ++seed) {
    const Tile tile = synthetic_tile(kSide, seed);
    const thimble_image image = {tile.data(), kSide, kSide};
    const thimble_message message = {THIMBLE_ROLE_USER, api::text("?"), &image, 1};
    thimble_session_reset(runner.session());
    testing::must(thimble_prompt_chat(runner.session(), &message, 1));
    logits.resize(logits.size() + kVisionShape.whole_vocabulary());
    testing::must(thimble_predict(runner.session(),
                                  &logits[logits.size() - kVisionShape.whole_vocabulary()]));
  }
  return logits;
}

Recipe with_encoder(const char* type) { return Recipe("fp32", 32, {}, type); }

void write_picture(const std::filesystem::path& path, const pictures::Picture& picture) {
  const std::vector<uint8_t> png = pictures::encode_png(picture);
  std::ofstream(path, std::ios::binary) << std::string(png.begin(), png.end());
}

TEST_CASE("every type of encoder sees what the checkpoint sees, as closely as its bits allow") {
  const TinyFolder folder(kVisionShape);
  const std::vector<float> exact = picture_logits(folder.convert());
  const auto error = [&](const Recipe& recipe, uint32_t calibration_tokens) {
    return picture_error(exact, picture_logits(folder.convert(recipe, calibration_tokens)));
  };
  CHECK(error(with_encoder("fp16"), 0) < 0.002);
  CHECK(error(with_encoder("int8"), 0) < 0.04);
  CHECK(error(Recipe("fp32", 32, {"encoder.*.k_proj=int8", "fc1=int8"}), 0) < 0.04);
  CHECK(error(Recipe("fp32", 32, {"encoder.*.v_proj=int8"}), 0) < 0.04);
  const double calibrated = error(with_encoder("int4"), 1);
  CHECK(calibrated < 0.2);
  CHECK(calibrated < error(with_encoder("int4"), 0));
}

TEST_CASE("huge biases on the keys, the values and a norm cost an integer encoder nothing") {
  TinyFolder folder(kVisionShape);
  const auto layer = [&](const std::string& name) -> FloatMatrix& {
    return folder.weights.at("model.vision_model.encoder.layers.0." + name);
  };
  layer("self_attn.k_proj.bias")[0][3] = 1000;
  // The output matrix ignores this channel, so that the bias does not drown the picture.
  layer("self_attn.v_proj.bias")[0][5] = 1000;
  for (uint32_t row = 0; row < kVision.hidden_size; ++row)
    layer("self_attn.out_proj.weight")[row][5] = 0;
  layer("layer_norm2.bias")[0][7] = 1000;
  for (uint32_t row = 0; row < kVision.intermediate_size; ++row)
    layer("mlp.fc1.weight")[row][7] = 0;
  folder.save();
  CHECK(picture_error(picture_logits(folder.convert()),
                      picture_logits(folder.convert(with_encoder("int8")))) < 0.06);
}

TEST_CASE("a channel that calibration never excites is not scaled up to swamp the others") {
  TinyFolder folder(kVisionShape);
  folder.weights.at("model.vision_model.encoder.layers.0.mlp.fc1.bias")[0][0] = -30;
  folder.save();
  const ModelBuilder builder = folder.convert(with_encoder("int8"));
  const std::vector<float>& scale = builder.model.vision->encoder->layers[0]->hidden->scale;
  CHECK(scale[0] < 2 * std::ranges::max(std::span(scale).subspan(1)));
}

TEST_CASE("centring and balancing change nothing that the encoder computes") {
  const TinyFolder folder(kVisionShape);
  Progress silent;
  const Checkpoint checkpoint(folder.path(), silent);
  schema::ModelT base;
  ModelBuilder builder =
      start_conversion(checkpoint, {"tiny", Recipe("fp32")}, base, silent).builder;
  Packer packer = {checkpoint.tensors(), builder};
  std::mt19937 random;
  for (const LinearGroup& group : builder.groups) {
    InputStatistics input(group.columns, {.centred = true, .has_hessian = true});
    input.add(testing::random_matrix(random, 9, group.columns, 0.5F, 2), 1);
    packer.pack(group, &input);
  }
  const schema::EncoderLayerT& layer = *builder.model.vision->encoder->layers[0];
  CHECK(layer.value->bias == std::vector<float>(kVision.hidden_size));
  CHECK(picture_error(picture_logits(folder.convert()), picture_logits(std::move(builder))) <
        0.002);
}

TEST_CASE("a layer at a time, the pictures' tokens are those of the whole encoder in FP32") {
  const TinyFolder folder(kVisionShape);
  Progress silent;
  const Checkpoint checkpoint(folder.path(), silent);
  schema::ModelT base;
  ModelBuilder builder = start_conversion(checkpoint, {"tiny", Recipe()}, base, silent).builder;
  Packer packer = {checkpoint.tensors(), builder};
  const std::vector tiles = {synthetic_tile(kSide, 0), synthetic_tile(kSide, 1)};
  const FloatMatrix tokens =
      quantize_encoder({checkpoint, base, 1, silent}, tiles, Rounding::gptq, packer);
  REQUIRE(tokens.rows == 2 * 9);

  ModelBuilder whole = folder.convert();
  FloatMatrix exact(9, tokens.columns);
  LoadedModel(whole.seal(), 1, 96, 1)
      .encode({tiles[1].data(), kSide, kSide}, {}, exact.values.data());
  CHECK(picture_error(exact.values, std::span(tokens.values).last(exact.values.size())) == 0);
}

TEST_CASE("the decoder is calibrated on pictures too, and threads do not change the file") {
  const TinyFolder folder(kVisionShape);
  Options options = {.recipe = Recipe("int4", 32, {}, "fp32"),
                     .calibration_tokens = 4 * kVisionShape.context_tokens,
                     .calibration_pictures = 1};
  const Bytes synthetic = folder.convert(options).whole_file();
  options.calibration_folder = folder.path();
  write_picture(folder.path() / "a.png", {kSide, kSide, synthetic_tile(kSide, kUnseenSeed)});
  CHECK(folder.convert(options).whole_file() != synthetic);

  options.recipe = Recipe("int4", 32, {}, "int4");
  const Bytes expected = folder.convert(options).whole_file();
  options.threads = 3;
  CHECK(folder.convert(options).whole_file() == expected);
}

TEST_CASE("the model answers a sample's question with the picture in view") {
  const TinyFolder folder(kVisionShape);
  Progress silent;
  const Checkpoint checkpoint(folder.path(), silent);
  schema::ModelT base;
  ModelBuilder builder = start_conversion(checkpoint, Options(), base, silent).builder;
  const Context context = {checkpoint, base, 1, silent};
  const Survey survey = survey_decoder(context, /*measures=*/false, builder);
  const auto write = [&](float value) {
    EncodedPictures pictures = {9, FloatMatrix(9, kVisionShape.hidden_size)};
    std::ranges::fill(pictures.rows.values, value);
    return write_samples(
        context, survey,
        {.sequences = 1, .tokens = kVisionShape.context_tokens, .picture_sequences = 1},
        pictures)[0];
  };
  const Sample sample = write(1);
  REQUIRE(sample.picture_rows.size() == 9);
  const uint32_t first = sample.picture_rows.begin()->first;
  CHECK(sample.tokens[first - 1] == testing::kTinyWholePicture);
  CHECK(sample.tokens[first + 9] == testing::kTinyPictureBorder);
  CHECK(sample.tokens.size() == kVisionShape.context_tokens);
  CHECK(sample.tokens != write(-1).tokens);
}

TEST_CASE("a folder's pictures of any size become tiles, and a few are topped up") {
  const testing::TemporaryFolder folder;
  Progress silent;
  const auto gather = [&](uint32_t count) { return gather_tiles(folder.path(), count, 2, silent); };
  CHECK_THROWS_WITH(gather(1), Contains("no JPEG, PNG or WebP"));

  write_picture(folder.path() / "1.png", {4, 1, {0, 0, 0, 10, 20, 30, 7, 8, 9, 7, 8, 9}});
  const Tile squeezed = {5, 10, 15, 7, 8, 9, 5, 10, 15, 7, 8, 9};
  CHECK(gather(2) == std::vector{squeezed, synthetic_tile(2, 0)});

  for (const uint8_t grey : {uint8_t{2}, uint8_t{3}, uint8_t{4}}) {
    write_picture(folder.path() / (std::to_string(grey) + ".png"), {1, 1, {grey, grey, grey}});
  }
  CHECK(gather(1) == std::vector{squeezed, Tile(12, 3)});

  std::ofstream(folder.path() / "1.png") << "not a picture";
  CHECK(gather(1) == std::vector<Tile>(1, Tile(12, 3)));
  std::ofstream(folder.path() / "3.png") << "nor this";
  CHECK_THROWS_WITH(gather(1), Contains("3.png"));
}

TEST_CASE("synthetic pictures are like photographs: neighbours are alike, and distant pixels not") {
  constexpr uint32_t kPixels = 64;
  double near = 0;
  double far = 0;
  for (uint32_t seed = 0; seed < 8; ++seed) {
    const Tile tile = synthetic_tile(kPixels, seed);
    REQUIRE(tile.size() == kPixels * kPixels * kPixelBytes);
    for (size_t at = 0; at < tile.size() / 2; ++at) {
      near += std::pow(tile[at] - tile[at + kPixelBytes], 2);
      far += std::pow(tile[at] - tile[at + tile.size() / 2], 2);
    }
  }
  CHECK(near > 0.01 * far);
  CHECK(near < 0.25 * far);
}

}  // namespace
}  // namespace thimble::convert
