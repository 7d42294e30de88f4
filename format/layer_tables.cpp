#include "format/layer_tables.h"

#include <algorithm>
#include <initializer_list>

#include "format/layers.h"
#include "format/model_file.h"
#include "format/table_checks.h"

namespace thimble {
namespace {

using namespace tables;  // NOLINT(google-build-using-namespace)

// The cache sums retrieval scores and divides by them.
constexpr float kLeastRetrievalScore = 1e-6F;
constexpr float kMostRetrievalScore = 1e6F;

constexpr const char* kBadNorm =
    "a layer of the model has a norm that is not finite or does not fit";

using Fields = std::initializer_list<flatbuffers::voffset_t>;

// Opens the table. Its scalars are of four bytes, and its vectors have floats.
bool verify_fields(flatbuffers::Verifier& verifier, const flatbuffers::Table& table, Fields scalars,
                   Fields required_vectors, Fields other_vectors = {}) {
  const auto is_vector = [&](flatbuffers::voffset_t field) {
    return table.VerifyOffset(verifier, field) &&
           verifier.VerifyVector(table.GetPointer<const flatbuffers::Vector<float>*>(field));
  };
  bool whole = table.VerifyTableStart(verifier);
  for (const auto field : scalars) whole = whole && table.VerifyField<uint32_t>(verifier, field, 4);
  for (const auto field : required_vectors)
    whole = whole && table.CheckField(field) && is_vector(field);
  for (const auto field : other_vectors) whole = whole && is_vector(field);
  return whole;
}

struct Format1Layer : flatbuffers::Table {
  bool Verify(flatbuffers::Verifier& verifier) const {
    using schema::Layer;
    const auto& layer = reinterpret_cast<const Layer&>(*this);
    return verify_fields(
               verifier, *this,
               {Layer::VT_QUERY, Layer::VT_KEY, Layer::VT_VALUE, Layer::VT_OUTPUT, Layer::VT_GATE,
                Layer::VT_UP, Layer::VT_DOWN, Layer::VT_KEY_ERROR, Layer::VT_WINDOW_TOKENS},
               {Layer::VT_ATTENTION_INPUT_SCALE, Layer::VT_OUTPUT_INPUT_SCALE,
                Layer::VT_FEED_FORWARD_INPUT_SCALE, Layer::VT_DOWN_INPUT_SCALE,
                Layer::VT_RETRIEVAL_SCORES},
               {Layer::VT_QUERY_BIAS, Layer::VT_KEY_BIAS, Layer::VT_VALUE_BIAS,
                Layer::VT_OUTPUT_BIAS, Layer::VT_QUERY_NORM, Layer::VT_KEY_NORM}) &&
           VerifyField<uint8_t>(verifier, Layer::VT_FP16_KEYS, 1) &&
           VerifyOffset(verifier, Layer::VT_IMPORTANCE) &&
           verifier.VerifyVector(layer.importance()) &&
           verifier.VerifyVectorOfTables(layer.importance()) && verifier.EndTable();
  }
};

class LayerVerifier {
 public:
  LayerVerifier(const schema::Model& model, uint32_t index)
      : model_(model),
        decoder_(*model.decoder()),
        layer_(*decoder_.layers()->Get(index)),
        index_(index),
        hidden_size_(decoder_.hidden_size()) {}

  Status verify() const {
    THIMBLE_TRY(verify_sizes());
    THIMBLE_TRY(verify_input(*layer_.attention_input_scale(), hidden_size_));
    switch (mixer_of(layer_)) {
      case Mixer::attention: THIMBLE_TRY(verify_attention()); break;
      case Mixer::short_convolution: THIMBLE_TRY(verify_short_convolution()); break;
      case Mixer::delta_rule: THIMBLE_TRY(verify_delta_rule()); break;
    }
    THIMBLE_TRY(verify_feed_forward());
    return kLlamaOnly ? Status{} : verify_format_2_parts();
  }

 private:
  using Floats = flatbuffers::Vector<float>;

  static Status verify_input(const Floats& scale, uint32_t columns) {
    return require(all_finite(scale, columns),
                   "a layer of the model has an input scale that is not finite or does not fit");
  }

  Status verify_linear(uint32_t matrix, uint32_t rows, uint32_t columns,
                       const Floats* bias = nullptr) const {
    THIMBLE_TRY(require(is_plain_matrix(model_, matrix, rows, columns) && !is_paged(model_, matrix),
                        "a layer of the model names a matrix that is missing or does not fit"));
    return require(absent_or_finite(bias, rows),
                   "a layer of the model has a bias that is not finite or does not fit");
  }

  Status verify_output(uint32_t columns) const {
    THIMBLE_TRY(verify_input(*layer_.output_input_scale(), columns));
    return verify_linear(layer_.output(), hidden_size_, columns, layer_.output_bias());
  }

  Status verify_sizes() const {
    THIMBLE_TRY(require(layer_.window_tokens() <= kMaxContextTokens,
                        "a layer of the model has a window that is out of range"));
    if (kLlamaOnly) return {};
    THIMBLE_TRY(require(layer_.short_convolution() == nullptr || layer_.delta_rule() == nullptr,
                        "a layer of the model has two mixers"));
    THIMBLE_TRY(require(layer_.kv_heads() <= decoder_.kv_heads() &&
                            layer_.head_size() <= decoder_.head_size() &&
                            layer_.intermediate_size() <= decoder_.intermediate_size() &&
                            layer_.rope_table() < rope_tables(decoder_),
                        "a layer of the model has a size or a RoPE table that is out of range"));
    return require(shares_kv(layer_)
                       ? mixer_of(layer_) == Mixer::attention &&
                             static_cast<uint32_t>(layer_.kv_layer()) < index_
                       : index_ == 0 || !shares_kv(*decoder_.layers()->Get(index_ - 1)),
                   "only the model's last layers may share keys, and only with earlier ones");
  }

  Status verify_attention() const {
    const uint32_t heads = decoder_.query_heads();
    const uint32_t kv_heads = own_size(layer_.kv_heads(), decoder_.kv_heads());
    const uint32_t head_size = own_size(layer_.head_size(), decoder_.head_size());
    const uint32_t queries = heads * head_size;
    const uint32_t gates = kLlamaOnly ? 0 : layer_.gate_columns();
    THIMBLE_TRY(require(
        kLlamaOnly ||
            (heads % kv_heads == 0 && (gates == 0 || gates == heads || gates == queries) &&
             2 * rope_frequencies(decoder_, layer_.rope_table()).size() == head_size),
        "a layer of the model has KV heads, gates or a RoPE table that do not fit its heads"));
    THIMBLE_TRY(verify_linear(layer_.query(), queries + gates, hidden_size_, layer_.query_bias()));
    THIMBLE_TRY(verify_output(queries));
    THIMBLE_TRY(require(absent_or_finite(layer_.query_norm(), head_size) &&
                            absent_or_finite(layer_.key_norm(), head_size),
                        kBadNorm));
    return shares_kv(layer_) ? verify_shared_keys(kv_heads) : verify_own_keys(kv_heads, head_size);
  }

  Status verify_own_keys(uint32_t kv_heads, uint32_t head_size) const {
    const uint32_t keys = kv_heads * head_size;
    THIMBLE_TRY(verify_linear(layer_.key(), keys, hidden_size_, layer_.key_bias()));
    THIMBLE_TRY(verify_linear(layer_.value(), keys, hidden_size_, layer_.value_bias()));
    THIMBLE_TRY(
        require((layer_.query_norm() == nullptr) == (layer_.key_norm() == nullptr), kBadNorm));
    THIMBLE_TRY(
        require(importance_fits(kv_heads, head_size),
                "a layer of the model has an importance that is not finite or does not fit"));
    return require(all_within(*layer_.retrieval_scores(), kv_heads, kLeastRetrievalScore,
                              kMostRetrievalScore) &&
                       within(layer_.key_error(), 0, kLargestFloat),
                   "a layer of the model has a retrieval score or key error that is out of range");
  }

  bool importance_fits(uint32_t kv_heads, uint32_t head_size) const {
    const auto* heads = layer_.importance();
    const auto fits = [&](const schema::Importance* fit) {
      const auto is_finite = [](float x) { return within(x, -kLargestFloat, kLargestFloat); };
      return (fit->key_weights() == nullptr) == (fit->value_weights() == nullptr) &&
             absent_or_finite(fit->key_weights(), head_size) &&
             absent_or_finite(fit->value_weights(), head_size) &&
             is_finite(fit->novelty_weight()) && is_finite(fit->length_weight()) &&
             is_finite(fit->bias());
    };
    return heads == nullptr ||
           (heads->size() == kv_heads && std::all_of(heads->begin(), heads->end(), fits));
  }

  // The same RoPE table means the same head size.
  Status verify_shared_keys(uint32_t kv_heads) const {
    const CacheLayer owner = cache_layer(decoder_, static_cast<uint32_t>(layer_.kv_layer()));
    return require(owner.kv_heads == kv_heads && owner.rope_table == layer_.rope_table() &&
                       owner.window_tokens == layer_.window_tokens(),
                   "a layer of the model shares keys that are missing or do not fit");
  }

  static Status verify_convolution(const schema::Convolution& convolution, uint32_t channels) {
    return require(within(convolution.taps(), 1, kMaxTaps) &&
                       all_finite(*convolution.weights(), convolution.taps() * channels) &&
                       absent_or_finite(convolution.bias(), channels),
                   "a layer of the model has a convolution that is not finite or does not fit");
  }

  Status verify_short_convolution() const {
    const schema::ShortConvolution& table = *layer_.short_convolution();
    const uint32_t size = hidden_size_;
    THIMBLE_TRY(verify_linear(table.before(), size, size, table.before_bias()));
    THIMBLE_TRY(verify_linear(table.after(), size, size, table.after_bias()));
    THIMBLE_TRY(verify_linear(table.value(), size, size, table.value_bias()));
    THIMBLE_TRY(verify_convolution(*table.convolution(), size));
    return verify_output(size);
  }

  Status verify_delta_rule() const {
    const schema::DeltaRule& table = *layer_.delta_rule();
    const uint32_t heads = table.value_heads();
    const auto is_size = [](uint32_t size) {
      return within(size, 1, kMaxHeadSize) && size % kDeltaRuleSizeStep == 0;
    };
    THIMBLE_TRY(require(within(heads, 1, kMaxHeads) && table.key_heads() != 0 &&
                            heads % table.key_heads() == 0 && is_size(table.key_size()) &&
                            is_size(table.value_size()) &&
                            all_within(*table.decay_rates(), heads, -kLargestFloat, 0),
                        "a layer of the model has a delta rule that is out of range"));
    const uint32_t values = heads * table.value_size();
    const uint32_t channels = 2 * table.key_heads() * table.key_size() + values;
    THIMBLE_TRY(verify_linear(table.qkv(), channels, hidden_size_));
    THIMBLE_TRY(verify_linear(table.gate(), values, hidden_size_));
    THIMBLE_TRY(verify_linear(table.rates(), 2 * heads, hidden_size_, table.rates_bias()));
    THIMBLE_TRY(verify_convolution(*table.convolution(), channels));
    return verify_output(values);
  }

  Status verify_feed_forward() const {
    const uint32_t size = own_size(layer_.intermediate_size(), decoder_.intermediate_size());
    THIMBLE_TRY(verify_input(*layer_.feed_forward_input_scale(), hidden_size_));
    THIMBLE_TRY(verify_linear(layer_.gate(), size, hidden_size_));
    THIMBLE_TRY(verify_linear(layer_.up(), size, hidden_size_));
    THIMBLE_TRY(verify_input(*layer_.down_input_scale(), size));
    return verify_linear(layer_.down(), hidden_size_, size);
  }

  Status verify_format_2_parts() const {
    THIMBLE_TRY(require(absent_or_finite(layer_.mixer_output_norm(), hidden_size_) &&
                            absent_or_finite(layer_.feed_forward_output_norm(), hidden_size_) &&
                            within(layer_.output_scale(), -kLargestFloat, kLargestFloat),
                        kBadNorm));
    const schema::PerLayerInput* table = layer_.per_layer_input();
    THIMBLE_TRY(require((table != nullptr) == has_per_layer_inputs(decoder_),
                        "the model's layers and its per-layer embedding do not go together"));
    if (table == nullptr) return {};

    const uint32_t size = decoder_.per_layer_embedding()->scale()->size();
    THIMBLE_TRY(verify_input(*table->projection_input_scale(), hidden_size_));
    THIMBLE_TRY(verify_linear(table->projection(), size, hidden_size_));
    THIMBLE_TRY(verify_input(*table->gate_input_scale(), hidden_size_));
    THIMBLE_TRY(verify_linear(table->gate(), size, hidden_size_));
    THIMBLE_TRY(verify_input(*table->down_input_scale(), size));
    THIMBLE_TRY(verify_linear(table->down(), hidden_size_, size));
    return require(all_finite(*table->projection_norm(), size) &&
                       all_finite(*table->output_norm(), hidden_size_),
                   kBadNorm);
  }

  const schema::Model& model_;
  const schema::Decoder& decoder_;
  const schema::Layer& layer_;
  uint32_t index_;
  uint32_t hidden_size_;
};

}  // namespace

bool verify_format_1_fields(flatbuffers::Verifier& verifier, const schema::Decoder& decoder) {
  using schema::Decoder;
  using Layers = flatbuffers::Vector<flatbuffers::Offset<Format1Layer>>;
  const auto& table = reinterpret_cast<const flatbuffers::Table&>(decoder);
  // Offsets are of a float's size.
  return verify_fields(
             verifier, table,
             {Decoder::VT_HIDDEN_SIZE, Decoder::VT_INTERMEDIATE_SIZE, Decoder::VT_QUERY_HEADS,
              Decoder::VT_KV_HEADS, Decoder::VT_HEAD_SIZE, Decoder::VT_VOCABULARY,
              Decoder::VT_CONTEXT_TOKENS, Decoder::VT_NORM_EPSILON, Decoder::VT_EMBEDDING,
              Decoder::VT_HEAD, Decoder::VT_ATTENTION_SCALE},
             {Decoder::VT_EMBEDDING_SCALE, Decoder::VT_HEAD_INPUT_SCALE, Decoder::VT_LAYERS}) &&
         table.VerifyOffsetRequired(verifier, Decoder::VT_ROPE_FREQUENCIES) &&
         verifier.VerifyVector(decoder.rope_frequencies()) &&
         verifier.VerifyVectorOfTables(table.GetPointer<const Layers*>(Decoder::VT_LAYERS)) &&
         verifier.EndTable();
}

Status verify_layer(const schema::Model& model, uint32_t index) {
  return LayerVerifier(model, index).verify();
}

bool is_paged(const schema::Model& model, uint32_t matrix_index) {
  const schema::Decoder& decoder = *model.decoder();
  return has_per_layer_inputs(decoder) && decoder.per_layer_embedding()->matrix() == matrix_index;
}

}  // namespace thimble
