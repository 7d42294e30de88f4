#include "format/model_tables.h"

#include <algorithm>
#include <array>

#include "format/header.h"
#include "format/layer_tables.h"
#include "format/layers.h"
#include "format/model_file.h"
#include "format/table_checks.h"
#include "format/text_tables.h"
#include "format/vision_tables.h"

namespace thimble {
namespace {

using namespace tables;  // NOLINT(google-build-using-namespace)

// Those of a per-layer embedding.
constexpr uint32_t kMaxRows = kMaxVocabulary * kMaxLayers;

bool has_words(const flatbuffers::Vector<uint64_t>& words, uint64_t count) {
  return words.size() == count && is_aligned(words);
}

Status verify_matrix(const schema::Matrix& matrix, uint64_t weight_bytes) {
  THIMBLE_TRY(require(matrix.type() <= schema::WeightType::MAX,
                      "the model has weights of an unknown type; upgrade Thimble",
                      Code::unsupported));
  const MatrixShape shape = shape_of(matrix);
  THIMBLE_TRY(require(within(shape.rows, 1, kMaxRows) && within(shape.columns, 1, kMaxColumns),
                      "a matrix of the model is empty or too large"));
  THIMBLE_TRY(require(shape.type == WeightType::int4 ? is_group_size(shape.group_columns)
                                                     : shape.group_columns == 0,
                      "a matrix of the model has a group size that its type does not allow"));
  return require(
      matrix.offset() % kFileAlignment == 0 && fits(matrix.offset(), shape.bytes(), weight_bytes),
      "a matrix of the model is misaligned or lies outside its weights");
}

Status verify_sizes(const schema::Decoder& decoder) {
  THIMBLE_TRY(require(within(decoder.hidden_size(), 1, kMaxColumns) &&
                          within(decoder.intermediate_size(), 1, kMaxColumns) &&
                          within(decoder.vocabulary(), 1, kMaxVocabulary) &&
                          within(decoder.context_tokens(), 1, kMaxContextTokens) &&
                          within(decoder.layers()->size(), 1, kMaxLayers),
                      "the model's hidden size, depth, vocabulary or context is out of range"));
  THIMBLE_TRY(require(within(decoder.query_heads(), 1, kMaxHeads) && decoder.kv_heads() != 0 &&
                          decoder.query_heads() % decoder.kv_heads() == 0,
                      "the model's query heads do not divide among its KV heads"));
  THIMBLE_TRY(
      require(within(decoder.head_size(), 2, kMaxDecoderHeadSize) && decoder.head_size() % 2 == 0,
              "the model's head size is odd or out of range"));
  THIMBLE_TRY(require(has_words(*decoder.rope_frequencies(), decoder.head_size() / 2),
                      "the model's RoPE table does not match its head size"));
  return require(within(decoder.norm_epsilon(), 0, kLargestFloat) &&
                     within(decoder.attention_scale(), 0, kLargestFloat),
                 "the model's norm epsilon or attention scale is negative or not finite");
}

Status verify_format_2_settings(const schema::Decoder& decoder) {
  THIMBLE_TRY(require(decoder.activation() <= Activation::MAX,
                      "the model's activation is unknown; upgrade Thimble", Code::unsupported));
  THIMBLE_TRY(require(decoder.logit_cap() == 0 || within(decoder.logit_cap(), 1, kLargestFloat),
                      "the model's cap on logits is out of range"));
  THIMBLE_TRY(
      require(rope_tables(decoder) <= kMaxRopeTables, "the model has too many RoPE tables"));
  for (uint32_t table = 1; table < rope_tables(decoder); ++table) {
    const auto& words = *decoder.more_rope_tables()->Get(table - 1)->frequencies();
    THIMBLE_TRY(require(within(words.size(), 1, decoder.head_size() / 2) && is_aligned(words),
                        "the model's RoPE table does not match its head size"));
  }
  return {};
}

Status verify_per_layer_embedding(const schema::Model& model) {
  const schema::Decoder& decoder = *model.decoder();
  const schema::PerLayerEmbedding& table = *decoder.per_layer_embedding();
  const uint32_t columns = table.scale()->size();
  THIMBLE_TRY(require(is_plain_matrix(model, table.matrix(),
                                      decoder.vocabulary() * decoder.layers()->size(), columns) &&
                          all_finite(*table.scale(), columns) && model.vision() == nullptr,
                      "the model's per-layer embedding is missing or does not fit"));
  const uint64_t start = model.matrices()->Get(table.matrix())->offset();
  bool last = start % kChecksumBlockBytes == 0;
  for (uint32_t index = 0; index < model.matrices()->size(); ++index) {
    const schema::Matrix& other = *model.matrices()->Get(index);
    last = last && (index == table.matrix() || other.offset() + shape_of(other).bytes() <= start);
  }
  return require(last,
                 "the model's per-layer embedding does not lie apart, after its other weights");
}

// Sliding layers share one cache, and so do the others. A camera's frames need a fork of the state,
// which covers neither recurrent layers nor a second cache.
Status verify_kinds_of_state(const schema::Model& model) {
  const schema::Decoder& decoder = *model.decoder();
  std::array<CacheLayer, 2> kinds = {};  // Without a window, and with one.
  uint32_t longest_window_tokens = 0;
  bool recurrent = false;
  for (uint32_t index = 0; index < decoder.layers()->size(); ++index) {
    recurrent = recurrent || mixer_of(decoder, index) != Mixer::attention;
    const CacheLayer layer = cache_layer(decoder, index);
    if (layer.kv_heads == 0) continue;
    CacheLayer& kind = kinds[layer.window_tokens != 0 ? 1 : 0];
    if (kind.kv_heads == 0) kind = layer;
    THIMBLE_TRY(require(kind.kv_heads == layer.kv_heads && kind.head_size == layer.head_size,
                        "the model's layers of one kind differ in their KV heads"));
    longest_window_tokens = std::max(longest_window_tokens, layer.window_tokens);
  }
  const bool mixed = kinds[0].kv_heads != 0 && kinds[1].kv_heads != 0;
  THIMBLE_TRY(require(!mixed || longest_window_tokens <= kMaxMixedWindowTokens,
                      "a layer of the model has a window that is out of range"));
  return require(model.vision() == nullptr || (!mixed && !recurrent),
                 "an encoder cannot go with recurrent layers, or with two kinds of attention");
}

// Having none is valid too.
bool is_residual(const schema::Model& model, const schema::Matrix& owner, int32_t index,
                 uint32_t least_rows) {
  if (index == kNoResidual) return true;
  if (static_cast<uint32_t>(index) >= model.matrices()->size()) return false;
  const schema::Matrix& residual = *model.matrices()->Get(index);
  return residual.rows() >= least_rows && residual.rows() <= owner.rows() &&
         residual.columns() == owner.columns() && is_plain(residual) && !is_paged(model, index) &&
         is_integer(shape_of(owner).type) && is_integer(shape_of(residual).type);
}

// The embedding or the head.
Status verify_token_matrix(const schema::Model& model, uint32_t index,
                           const flatbuffers::Vector<float>& scale) {
  const uint32_t rows = model.decoder()->vocabulary();
  const uint32_t columns = model.decoder()->hidden_size();
  const schema::Matrix* matrix = find_matrix(model, index, rows, columns);
  THIMBLE_TRY(require(matrix != nullptr && all_finite(scale, columns) && !is_paged(model, index),
                      "the model's embedding or head is missing or does not fit"));
  return require(is_residual(model, *matrix, matrix->residual(), rows) &&
                     is_residual(model, *matrix, matrix->common_residual(), 1),
                 "the residual of the model's embedding or head is missing or does not fit");
}

}  // namespace

uint32_t least_version(const schema::Model& model) {
  if (model.tokenizer() != nullptr && !is_format_1(*model.tokenizer())) return 2;
  if (model.vision() != nullptr && model.vision()->encoder()->margin_pixels() != 0) return 2;
  return model.decoder() == nullptr || is_format_1(*model.decoder()) ? 1 : 2;
}

Status verify_model_tables(const schema::Model& model, uint64_t weight_bytes) {
  THIMBLE_TRY(
      require(has_words(*model.block_checksums(), divide_up(weight_bytes, kChecksumBlockBytes)),
              "the model's checksums do not cover its weights"));
  const std::string_view architecture = model.architecture()->string_view();
  const bool geometric = architecture == kGeometryArchitecture;
  THIMBLE_TRY(require(geometric || std::ranges::count(kArchitectures, architecture) == 1,
                      "the model's architecture is unknown; upgrade Thimble", Code::unsupported));
  THIMBLE_TRY(require(geometric ? model.geometry() != nullptr && model.decoder() == nullptr &&
                                      model.vision() == nullptr
                                : model.geometry() == nullptr && model.decoder() != nullptr &&
                                      model.tokenizer() != nullptr,
                      "the model's tables are not those of its architecture"));
  for (const schema::Matrix* matrix : *model.matrices()) {
    THIMBLE_TRY(verify_matrix(*matrix, weight_bytes));
  }
  if (geometric) return {};

  const schema::Decoder& decoder = *model.decoder();
  THIMBLE_TRY(require(!kLlamaOnly || is_format_1(decoder),
                      "this build is THIMBLE_LLAMA_ONLY, and the model has newer kinds of layer",
                      Code::unsupported));
  THIMBLE_TRY(verify_sizes(decoder));
  if (!kLlamaOnly) THIMBLE_TRY(verify_format_2_settings(decoder));
  if (has_per_layer_inputs(decoder)) THIMBLE_TRY(verify_per_layer_embedding(model));
  for (uint32_t index = 0; index < decoder.layers()->size(); ++index)
    THIMBLE_TRY(verify_layer(model, index));
  if (!kLlamaOnly && !is_format_1(decoder)) THIMBLE_TRY(verify_kinds_of_state(model));
  THIMBLE_TRY(verify_token_matrix(model, decoder.embedding(), *decoder.embedding_scale()));
  THIMBLE_TRY(verify_token_matrix(model, decoder.head(), *decoder.head_input_scale()));

  THIMBLE_TRY(verify_text_tables(model));
  return verify_vision_tables(model);
}

}  // namespace thimble
