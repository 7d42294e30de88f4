// The part of the C API that looks at a model without running it.
#include "format/vision_tables.h"
#include "runtime/api/boundary.h"
#include "runtime/loader.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

uint64_t count_parameters(const ModelFile& model) {
  uint64_t parameters = 0;
  for (const schema::Matrix* matrix : *model.model().matrices()) {
    // A matrix and its remainder are the same parameters.
    if (matrix->remainder() < 0) parameters += uint64_t{matrix->rows()} * matrix->columns();
  }
  const uint32_t norms = 2 * model.decoder().layers()->size() + 1;
  return parameters + uint64_t{norms} * model.decoder().width();
}

}  // namespace

const char* thimble_version(void) { return THIMBLE_VERSION; }

thimble_status thimble_file_verify(const thimble_file* file) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_model(file);
    THIMBLE_TRY(model.status());
    for (uint32_t block = 0; block < model->block_count(); ++block) {
      THIMBLE_TRY(model->verify_block(block));
    }
    return {};
  });
}

thimble_status thimble_describe(const thimble_file* file, thimble_model_info* info) {
  return call([&]() -> Status {
    const Result<ModelFile> opened = open_model(file);
    THIMBLE_TRY(opened.status());
    const schema::Model& model = opened->model();
    const schema::Decoder& decoder = opened->decoder();
    thimble_model_info facts{
        .name = model.name()->c_str(),
        .architecture = model.architecture()->c_str(),
        .chat_format = model.chat() != nullptr ? model.chat()->name()->c_str() : nullptr,
        .identity = opened->identity(),
        .parameters = count_parameters(*opened),
        .layers = decoder.layers()->size(),
        .width = decoder.width(),
        .hidden_width = decoder.hidden_width(),
        .query_heads = decoder.query_heads(),
        .kv_heads = decoder.kv_heads(),
        .head_size = decoder.head_size(),
        .vocabulary = decoder.vocabulary(),
        .context_tokens = decoder.context_tokens()};
    if (opened->has_encoder()) {
      const TileShape tile(opened->encoder());
      facts.tile_pixels = tile.side_pixels();
      facts.tile_patches = tile.patches();
      facts.tile_tokens = tile.tokens();
      facts.encoder_layers = opened->encoder().layers()->size();
      facts.encoder_width = opened->encoder().width();
    }
    return write_struct(facts, info);
  });
}

thimble_status thimble_list_tensors(const thimble_file* file,
                                    void (*visit)(void* context, const thimble_tensor_info* tensor),
                                    void* context) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(visit));
    const Result<ModelFile> model = open_model(file);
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
