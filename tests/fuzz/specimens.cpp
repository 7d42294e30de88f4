#include "tests/fuzz/specimens.h"

#include "format/model_file.h"
#include "tests/support/importance.h"
#include "tests/support/runner.h"
#include "tests/support/tiny_stream3r.h"

namespace thimble::testing {
namespace {

TinyModel make_windowed() {
  TinyShape shape = kSpecimenShape;
  shape.kv_heads = 2;
  shape.context_tokens = 1024;
  shape.tied = false;
  const TinyModel plain = make_tiny_model(shape, "int8", 32, {"v_proj=fp16", "up_proj=fp32"});
  return edited(plain, [](schema::ModelT& model) {
    schema::LayerT& first = *model.decoder->layers[0];
    first.window_tokens = 100;
    first.fp16_keys = true;
    first.query_bias = first.key_bias = first.value_bias = first.output_bias =
        std::vector(kSpecimenShape.hidden_size, 0.1F);
    first.query_norm = first.key_norm = std::vector(kSpecimenShape.head_size, 0.9F);
    model.decoder->layers[1]->retrieval_scores = {0.02F, 3};
    testing::add_importance(model);
  });
}

TinyModel make_of_family(std::string_view family, uint32_t layers) {
  TinyShape shape = kSpecimenShape;
  shape.family = family;
  shape.layers = layers;
  return make_tiny_model(shape);
}

TinyModel make_seeing() {
  TinyShape shape = kSpecimenShape;
  shape.context_tokens = 1024;
  shape.vision = kSpecimenVision;
  return make_tiny_model(shape);
}

}  // namespace

const std::vector<TinyModel>& language_specimens() {
  static const std::vector<TinyModel> models = {make_tiny_model(kSpecimenShape, "int4-fine"),
                                                make_windowed(), make_of_family("qwen3_5", 2),
                                                make_of_family("gemma4", 4), make_seeing()};
  return models;
}

const TinyModel& geometry_specimen() {
  static const TinyModel model = make_tiny_stream3r("int4", kLeastStream3r);
  return model;
}

thimble_config choose_config(const TinyModel& model, Choices& choices) {
  static constexpr std::array kShares = {1.0F, 0.0F, 0.0F, 0.0F};
  const uint32_t layers =
      ModelFile::open(model.bytes.data(), model.bytes.size())->decoder().layers()->size();
  const bool shares = choices.one_in(8);
  thimble_config config =
      sized({.cache_type = choices.one_in(4) ? THIMBLE_CACHE_FP16 : THIMBLE_CACHE_TIERED,
             .policy = static_cast<int32_t>(choices.below(THIMBLE_POLICY_WINDOW + 1)),
             .evict_ratio = choices.among({0.0F, 0.0F, 0.2F, 0.9F}),
             .layer_shares = kShares.data(),
             .layer_share_count = shares ? layers : 0U,
             .sessions = 2 + choices.below(2),
             .batch_tokens = choices.among({128U, 1U, 7U, 45U}),
             .kernels = choices.one_in(8) ? "scalar" : nullptr,
             .in_place = choices.one_in(2),
             .stored_sessions = choices.among({0U, 4U, 8U}),
             .history_tokens = choices.among({1U, 1000U}),
             .window_frames = choices.among({0U, 1U, 5U}),
             .special_tokens = choices.among({0U, 1U, 40U}),
             .remember_patches = choices.one_in(2),
             .schema_bytes = 2048,
             .draft_tokens = THIMBLE_MAX_DRAFT_TOKENS,
             .checkpoints = choices.among({0U, 1U}),
             .paging = static_cast<int32_t>(choices.below(THIMBLE_PAGE_ALL + 1))});
  const uint64_t spare_bytes = choices.among({0U, 10'000U, 40'000U, 100'000U, 300'000U});
  config.budget_bytes = plan_of(model, config).minimum_bytes + spare_bytes;
  if (config.stored_sessions > 0) config.cache_tokens = choices.among({1U, 200U, 600U});
  return config;
}

}  // namespace thimble::testing
