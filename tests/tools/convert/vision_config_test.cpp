#include <doctest/doctest.h>

#include "format/text_tables.h"
#include "tests/support/tiny_tokenizer.h"
#include "tests/tools/convert/exit_of.h"
#include "tests/tools/convert/tiny_folder.h"

namespace thimble::convert {
namespace {

using doctest::Contains;
using Symbols = std::vector<uint32_t>;

constexpr testing::TinyShape kSeeingShape = {
    .layers = 1, .context_tokens = 48, .vision = testing::TinyVision{.layers = 1}};

Symbols text(std::string_view ascii) { return {ascii.begin(), ascii.end()}; }

// With no weights packed, which is quick.
ModelBuilder laid_out(const TinyFolder& folder, const Recipe& recipe = Recipe()) {
  Progress silent;
  schema::ModelT base;
  return start_conversion(Checkpoint(folder.path(), silent), {"tiny", recipe}, base, silent)
      .builder;
}

TEST_CASE("both families get the processor's sizes and template tokens") {
  const TinyFolder folder(kSeeingShape);
  SUBCASE("smolvlm") {}
  SUBCASE("idefics3") { folder.configure(R"({"model_type": "idefics3"})"); }
  SUBCASE("with the image processor inside the processor") {
    const nlohmann::json patch = {
        {"image_processor", read_json(folder.path() / kPreprocessorFile)}};
    folder.configure(patch.dump(), kProcessorFile);
    std::filesystem::remove(folder.path() / kPreprocessorFile);
  }
  const ModelBuilder builder = laid_out(folder);
  CHECK(builder.model.architecture == "llama");
  CHECK(builder.model.chat->name == "smolvlm");
  CHECK(builder.model.stop_tokens == std::vector{testing::kTinyTurnEnd});

  const schema::ImageFormatT& format = *builder.model.vision->format;
  constexpr uint32_t kBorder = kFirstTemplateToken + testing::kTinyPictureBorder;
  constexpr uint32_t kMarker = kFirstTemplateToken + testing::kTinyFirstTileMarker;
  CHECK(format.picture_pixels == 96);
  CHECK(format.opening == Symbols{kBorder, kFirstTemplateToken + testing::kTinyWholePicture});
  CHECK(format.closing == Symbols{kBorder});
  CHECK(format.tile_markers == Symbols{kMarker, kMarker + 1, kMarker + 2, kMarker + 3});
  CHECK(format.time_opening == text("\nFrame from "));
}

TEST_CASE("what the two halves of a configuration leave out follows transformers") {
  const TinyFolder folder(kSeeingShape);
  folder.configure(R"({"tie_word_embeddings": null, "scale_factor": null,
      "text_config": {"num_hidden_layers": null, "tie_word_embeddings": true},
      "vision_config": {"num_hidden_layers": null, "intermediate_size": null}})");
  Progress silent;
  const Config config = read_config(folder.path() / "config.json", silent);
  CHECK(config.layer_count() == 32);
  CHECK_FALSE(config.tied);
  CHECK(config.encoder->layers == 12);
  CHECK(config.encoder->intermediate_size == 3072);
  CHECK(config.encoder->tile.token_side == 2);
}

TEST_CASE("pictures that the runtime would treat differently are refused by name") {
  struct Case {
    const char* file;
    const char* patch;
    const char* name;
  };
  constexpr const char* kConfig = "config.json";
  for (const Case& bad : std::initializer_list<Case>{
           {kConfig, R"({"vision_config": {"hidden_act": "relu"}})", "vision_config.hidden_act"},
           {kConfig, R"({"vision_config": {"num_channels": 1}})", "num_channels"},
           {kConfig, R"({"vision_config": {"num_attention_heads": 3}})", "num_attention_heads"},
           {kConfig, R"({"vision_config": {"image_size": 516}})", "image_size"},
           {kConfig, R"({"vision_config": {"image_size": 3}})", "image_size"},
           {kConfig, R"({"vision_config": {"intermediate_size": 64}})", "fc1"},
           {kConfig, R"({"vision_config": 1})", "vision_config"},
           {kConfig, R"({"text_config": {"model_type": "qwen2"}})", "qwen2"},
           {kConfig, R"({"scale_factor": 5})", "scale_factor"},
           {kConfig, R"({"vision_config": {"image_size": 512}})", "at most 1024 tokens"},
           {kPreprocessorFile, R"({"resample": 3})", "Lanczos"},
           {kPreprocessorFile, R"({"do_resize": false})", "do_resize"},
           {kPreprocessorFile, R"({"do_image_splitting": false})", "do_image_splitting"},
           {kPreprocessorFile, R"({"image_std": [1, 0, 1]})", "image_std"},
           {kPreprocessorFile, R"({"image_mean": [0, 0]})", "image_mean"},
           {kPreprocessorFile, R"({"size": {"longest_edge": null, "width": 9}})", "longest_edge"},
           {kPreprocessorFile, R"({"size": {"longest_edge": 4000}})", "tiles a side"},
           {kPreprocessorFile, R"({"size": {"longest_edge": 98}})", "<row_1_col_3>"},
           {kPreprocessorFile, R"({"size": {"longest_edge": 95}})", "must be even"},
           {kPreprocessorFile, R"({"rescale_factor": 3e38})", "rescale_factor"},
           {kPreprocessorFile, R"({"max_image_size": {"longest_edge": 64}})", "max_image_size"},
           {kProcessorFile, R"({"image_seq_len": 64})", "image_seq_len"},
           {"chat_template.json", R"({"chat_template": "{{ messages }}"})",
            "--chat-format smolvlm"},
           {"chat_template.json", R"({"chat_template": null})", "--chat-format smolvlm"},
       }) {
    const TinyFolder folder(kSeeingShape);
    folder.configure(bad.patch, bad.file);
    CHECK_THROWS_WITH(laid_out(folder), Contains(bad.name));
  }
}

TEST_CASE("a tensor of the encoder that is missing or unused is named") {
  TinyFolder folder(kSeeingShape);
  auto bias = folder.weights.extract("model.vision_model.post_layernorm.bias");
  folder.save();
  CHECK_THROWS_WITH(laid_out(folder), Contains("post_layernorm.bias"));
  folder.weights["model.connector.modality_projection.proj.bias"] = bias.mapped();
  folder.weights.insert(std::move(bias));
  folder.save();
  CHECK_THROWS_WITH(laid_out(folder), Contains("proj.bias"));
}

TEST_CASE("the encoder's matrices follow the decoder's in order of use, each with its type") {
  using enum WeightType;
  const TinyFolder folder(kSeeingShape);
  const auto types = [&](const Recipe& recipe) {
    const ModelBuilder builder = laid_out(folder, recipe);
    const schema::EncoderT& encoder = *builder.model.vision->encoder;
    const schema::EncoderLayerT& layer = *encoder.layers.front();
    uint32_t previous = builder.model.decoder->head;
    for (const uint32_t index : {encoder.patch->matrix, encoder.positions, layer.query->matrix,
                                 layer.key->matrix, layer.value->matrix, layer.output->matrix,
                                 layer.up->matrix, layer.down->matrix, encoder.connector->matrix}) {
      CHECK(index == ++previous);
    }
    std::vector<WeightType> found;
    for (const uint32_t index : {encoder.patch->matrix, encoder.positions, layer.up->matrix,
                                 layer.down->matrix, encoder.connector->matrix}) {
      found.push_back(builder.matrix(index).type);
    }
    return found;
  };
  CHECK(types(Recipe()) == std::vector{fp16, fp16, int8, int8, int8});
  CHECK(types(Recipe("fp16")) == std::vector{fp16, fp16, fp16, fp16, fp16});
  CHECK(types(Recipe("fp32")) == std::vector{fp32, fp32, fp32, fp32, fp32});
  CHECK(types(Recipe("fp32", 32, {}, "int4")) == std::vector{fp16, fp16, int4, int4, int8});
  CHECK(types(Recipe("int4", 32, {"fc2=int4"})) == std::vector{fp16, fp16, int8, int4, int8});
  CHECK(types(Recipe("fp32", 32, {"*=int4"})) == std::vector{fp16, fp16, int4, int4, int8});
}

TEST_CASE("a text model refuses what only an encoder takes") {
  const TinyFolder folder;
  CHECK(exit_of([&] { return laid_out(folder, Recipe("int4", 32, {}, "int8")); }) == Exit::usage);
  CHECK_THROWS_WITH(
      folder.convert(Options{.recipe = Recipe(), .calibration_folder = folder.path()}),
      Contains("takes no pictures"));
}

}  // namespace
}  // namespace thimble::convert
