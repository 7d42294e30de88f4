// The part of the C API that looks at a model without running it.
#include "format/geometry_tables.h"
#include "format/vision_tables.h"
#include "runtime/api/boundary.h"
#include "runtime/compute/loader.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

uint64_t count_parameters(const ModelFile& model) {
  const auto& matrices = *model.model().matrices();
  const auto size_of = [&](uint32_t index) {
    return index < matrices.size() ? uint64_t{matrices[index]->rows()} * matrices[index]->columns()
                                   : 0;
  };
  uint64_t parameters = 0;
  for (uint32_t index = 0; index < matrices.size(); ++index) {
    // A residual repeats its matrix's parameters.
    parameters += size_of(index) - size_of(matrices[index]->residual()) -
                  size_of(matrices[index]->common_residual());
  }
  if (model.has_geometry()) return parameters;
  const uint32_t norms = 2 * model.decoder().layers()->size() + 1;
  return parameters + uint64_t{norms} * model.decoder().hidden_size();
}

thimble_model_info describe_language(const ModelFile& model) {
  const schema::Decoder& decoder = model.decoder();
  const schema::ChatFormat* chat = model.model().chat();
  thimble_model_info facts{.chat_format = chat != nullptr ? chat->name()->c_str() : nullptr,
                           .layers = decoder.layers()->size(),
                           .width = decoder.hidden_size(),
                           .hidden_width = decoder.intermediate_size(),
                           .query_heads = decoder.query_heads(),
                           .kv_heads = decoder.kv_heads(),
                           .head_size = decoder.head_size(),
                           .vocabulary = decoder.vocabulary(),
                           .context_tokens = decoder.context_tokens()};
  if (!model.has_encoder()) return facts;
  const TileShape tile(model.encoder());
  facts.tile_pixels = tile.side_pixels();
  facts.tile_patches = tile.patches();
  facts.tile_tokens = tile.tokens();
  facts.encoder_layers = model.encoder().layers()->size();
  facts.encoder_width = model.encoder().hidden_size();
  facts.patch_pixels = tile.patch_side;
  return facts;
}

thimble_model_info describe_geometry(const schema::Geometry& model) {
  const schema::PatchEncoder& encoder = *model.encoder();
  const schema::Stack& trunk = *model.trunk()->stack();
  const uint32_t patches = encoder.side_patches() * encoder.side_patches();
  return {.layers = layers_of(*model.trunk()),
          .width = trunk.hidden_size(),
          .hidden_width = trunk.intermediate_size(),
          .query_heads = trunk.heads(),
          .kv_heads = trunk.heads(),
          .head_size = head_size_of(trunk),
          .tile_pixels = encoder.side_patches() * encoder.patch_pixels(),
          .tile_patches = patches,
          .tile_tokens = patches,
          .encoder_layers = encoder.stack()->blocks()->size(),
          .encoder_width = encoder.stack()->hidden_size(),
          .patch_pixels = encoder.patch_pixels(),
          .geometry = true};
}

}  // namespace

const char* thimble_version(void) { return THIMBLE_VERSION; }

thimble_status thimble_file_verify(const thimble_file* file) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_any_model(file);
    THIMBLE_TRY(model.status());
    for (uint32_t block = 0; block < model->end_block(); ++block) {
      THIMBLE_TRY(model->verify_block(block));
    }
    return {};
  });
}

thimble_status thimble_describe(const thimble_file* file, thimble_model_info* info) {
  return call([&]() -> Status {
    const Result<ModelFile> opened = open_any_model(file);
    THIMBLE_TRY(opened.status());
    thimble_model_info facts =
        opened->has_geometry() ? describe_geometry(opened->geometry()) : describe_language(*opened);
    facts.name = opened->model().name()->c_str();
    facts.architecture = opened->family();
    facts.identity = opened->identity();
    facts.parameters = count_parameters(*opened);
    return write_struct(facts, info);
  });
}

thimble_status thimble_list_tensors(const thimble_file* file,
                                    void (*visit)(void* context, const thimble_tensor_info* tensor),
                                    void* context) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(visit));
    const Result<ModelFile> model = open_any_model(file);
    THIMBLE_TRY(model.status());
    const auto& records = *model->model().matrices();
    for (uint32_t index = 0; index < records.size(); ++index) {
      const Matrix matrix = model->matrix(index);
      const thimble_tensor_info tensor{records[index]->name()->c_str(),
                                       schema::EnumNameWeightType(records[index]->type()),
                                       matrix.rows,
                                       matrix.columns,
                                       matrix.type == WeightType::int4 ? matrix.group_columns : 0,
                                       matrix.bytes()};
      visit(context, &tensor);
    }
    return {};
  });
}
