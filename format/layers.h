// Layers as the runtime sees them: each with its own sizes and parts. Only this reads them from
// the tables of a verified model.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "format/linear.h"
#include "format/llama_only.h"
#include "format/model_generated.h"

namespace thimble {

// A decoder's layer takes the residual stream x through these steps. Each block's linear layers
// hold its input's norm, and a block with an `output_norm` passes its result through that too.
//
//   x += mixer(x)             which lets tokens see each other
//   x += feed_forward(x)      on each token alone
//   x += per_layer_input(x)   if the decoder has a per-layer embedding
//   x *= output_scale
//
// Every norm is an RMS norm with the decoder's epsilon.
enum class Mixer : uint8_t { attention, short_convolution, delta_rule };

using schema::Activation;

// Grouped-query attention, with RoPE.
struct AttentionLayer {
  uint32_t cache_layer;  // The layer whose keys and values it attends to.
  uint32_t query_heads;
  uint32_t kv_heads;
  uint32_t head_size;
  Linear query, key, value;  // They share one input, with a norm.
  Linear output;

  // The weights of an RMS norm on each head, before RoPE, or null.
  const float* query_norm;
  const float* key_norm;

  uint32_t rope_table = 0;
  // cache_layer is an earlier layer. Then key, value, key_norm and value_norm are not used.
  bool shares_kv = false;
  bool value_norm = false;  // On each head, without weights.
  // `query` gives this many more columns, whose sigmoids multiply attention's result before the
  // output layer. There is one for each query head, or one for each of their channels.
  uint32_t gate_columns = 0;
  const float* output_norm = nullptr;

  uint32_t query_columns() const { return query_heads * head_size; }
  uint32_t key_columns() const { return kv_heads * head_size; }
};

// y[t][c] = bias[c] + the sum over k of weights[k][c] * x[t - (taps - 1) + k][c], where x is zero
// before the stream's start.
struct Convolution {
  uint32_t taps;
  uint32_t channels;
  const float* weights;
  const float* bias;  // Or null.
};

// output(after(x) * convolution(before(x) * value(x)))
struct ShortConvolutionLayer {
  Linear before, after, value;  // They share one input, with a norm.
  Convolution convolution;
  Linear output;
  const float* output_norm;
};

// With q, k, v = silu(convolution(qkv(x))) and b, a = rates(x), each value head h updates its
// state S, of key_size by value_size. It uses key head h / (value_heads / key_heads).
//
//   k /= sqrt(k . k + 1e-6);  q /= sqrt(q . q + 1e-6) * sqrt(key_size)
//   S *= exp(decay_rates[h] * softplus(a[h]))
//   S += outer(k, sigmoid(b[h]) * (v - k S))
//   y[h] = norm(q S) * silu(gate(x)[h])
//
// The result is output(y). That norm has no weights.
struct DeltaRuleLayer {
  uint32_t key_heads;
  uint32_t value_heads;
  uint32_t key_size;
  uint32_t value_size;
  Linear qkv, gate, rates;  // They share one input, with a norm.
  Convolution convolution;
  const float* decay_rates;
  Linear output;
  const float* output_norm;

  uint32_t key_columns() const { return key_heads * key_size; }
  uint32_t value_columns() const { return value_heads * value_size; }
};

// down(activation(gate(x)) * up(x))
struct FeedForwardLayer {
  Linear gate, up;  // They share one input, with a norm.
  Linear down;
  Activation activation = Activation::silu;
  const float* output_norm = nullptr;

  uint32_t intermediate_size() const { return down.input.columns; }
};

// down(activation(gate(x)) * (norm(projection(e)) * projection_norm + row * table_scale)), where
// e is the token's embedding, and `row` is row token * layers + layer of the table.
struct PerLayerInputLayer {
  uint32_t table;  // An index into Model.matrices. It has no residual.
  const float* table_scale;
  Linear projection;  // No input here has a norm.
  const float* projection_norm;
  Linear gate, down;
  Activation activation;
  const float* output_norm;

  uint32_t size() const { return down.input.columns; }
};

// What the KV cache must know of a layer.
struct CacheLayer {
  uint32_t window_tokens;         // Of its sliding window, or zero.
  bool fp16_keys;                 // INT8 keys would distort its attention.
  const float* retrieval_scores;  // For each KV head, how much of its attention goes far back.
  uint32_t kv_heads;              // Zero if the layer has no keys and values of its own.
  uint32_t head_size;
  uint32_t rope_table;
};

// What a layer remembers of a stream, in floats. It is all zeros for attention.
struct RecurrentLayer {
  uint32_t past_rows = 0;   // The convolution's latest inputs...
  uint32_t channels = 0;    // ...each of this many floats.
  uint32_t heads = 0;       // The delta rule's states...
  uint32_t key_size = 0;    // ...each of this many rows...
  uint32_t value_size = 0;  // ...and this many columns.

  uint32_t convolution_floats() const { return past_rows * channels; }
  uint32_t delta_rule_floats() const { return heads * key_size * value_size; }
};

inline Mixer mixer_of(const schema::Layer& layer) {
  if (kLlamaOnly) return Mixer::attention;
  if (layer.short_convolution() != nullptr) return Mixer::short_convolution;
  return layer.delta_rule() != nullptr ? Mixer::delta_rule : Mixer::attention;
}

inline Mixer mixer_of(const schema::Decoder& decoder, uint32_t index) {
  return mixer_of(*decoder.layers()->Get(index));
}

// A size that a layer may state, if it is less than the decoder's.
constexpr uint32_t own_size(uint32_t stated, uint32_t largest) {
  return kLlamaOnly || stated == 0 ? largest : stated;
}

inline bool shares_kv(const schema::Layer& layer) { return !kLlamaOnly && layer.kv_layer() >= 0; }

inline CacheLayer cache_layer(const schema::Decoder& decoder, uint32_t index) {
  const schema::Layer& layer = *decoder.layers()->Get(index);
  const bool has_keys = mixer_of(layer) == Mixer::attention && !shares_kv(layer);
  return {layer.window_tokens(),
          layer.fp16_keys(),
          layer.retrieval_scores()->data(),
          has_keys ? own_size(layer.kv_heads(), decoder.kv_heads()) : 0,
          own_size(layer.head_size(), decoder.head_size()),
          kLlamaOnly ? 0 : layer.rope_table()};
}

// Null unless the converter fitted that head.
inline const schema::Importance* importance_of(const schema::Layer& layer, uint32_t kv_head) {
  if (layer.importance() == nullptr) return nullptr;
  const schema::Importance* fit = layer.importance()->Get(kv_head);
  return fit->key_weights() != nullptr ? fit : nullptr;
}

inline uint32_t rope_tables(const schema::Decoder& decoder) {
  return kLlamaOnly || decoder.more_rope_tables() == nullptr
             ? 1
             : 1 + decoder.more_rope_tables()->size();
}

// One for each pair of a head's channels. Those that do not rotate have zero.
inline std::span<const uint64_t> rope_frequencies(const schema::Decoder& decoder, uint32_t table) {
  const auto* words = kLlamaOnly || table == 0
                          ? decoder.rope_frequencies()
                          : decoder.more_rope_tables()->Get(table - 1)->frequencies();
  return {words->data(), words->size()};
}

inline float output_scale(const schema::Decoder& decoder, uint32_t index) {
  return kLlamaOnly ? 1 : decoder.layers()->Get(index)->output_scale();
}

// Zero if logits are not capped.
inline float logit_cap(const schema::Decoder& decoder) {
  return kLlamaOnly ? 0 : decoder.logit_cap();
}

inline bool has_per_layer_inputs(const schema::Decoder& decoder) {
  return !kLlamaOnly && decoder.per_layer_embedding() != nullptr;
}

// Whether it does without all that format 2 added.
bool is_format_1(const schema::Decoder& decoder);

// Each is for a layer that has such a part.
AttentionLayer attention_layer(const schema::Decoder& decoder, uint32_t index);
ShortConvolutionLayer short_convolution_layer(const schema::Decoder& decoder, uint32_t index);
DeltaRuleLayer delta_rule_layer(const schema::Decoder& decoder, uint32_t index);
PerLayerInputLayer per_layer_input_layer(const schema::Decoder& decoder, uint32_t index);

// These are for any layer.
FeedForwardLayer feed_forward_layer(const schema::Decoder& decoder, uint32_t index);
RecurrentLayer recurrent_layer(const schema::Decoder& decoder, uint32_t index);

// How many layers come before those that share keys and values, which are always the last. The
// others leave nothing behind, so they matter only to a token whose logits are wanted.
uint32_t stateful_layers(const schema::Decoder& decoder);

// (x - mean) / deviation * weight + bias
struct LayerNorm {
  uint32_t size = 0;  // Zero where there is no norm.
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
};

// Full attention, and then down(gelu(up(x))).
struct VisionLayer {
  uint32_t index;            // In its stack.
  Linear query, key, value;  // They share one input, with a norm.
  Linear output;
  Linear up;  // With a norm.
  Linear down;
  LayerNorm query_norm, key_norm;  // On each head, before RoPE.

  // `query` gives all queries, then all keys, then all values, and the other two are not used.
  bool fused = false;
  bool subtracts_mean = false;  // Before each norm. Only a fused layer may.
  bool exact_gelu = false;      // And otherwise its tanh form.

  uint32_t hidden_size() const { return query.input.columns; }
};

Linear lm_head_of(const schema::Decoder& decoder);
VisionLayer vision_layer(const schema::Encoder& encoder, uint32_t index);
VisionLayer vision_layer(const schema::Stack& stack, uint32_t index);
LayerNorm layer_norm_of(const schema::LayerNorm* norm, float epsilon);

// With an epsilon, the input has a norm.
using NormEpsilon = std::optional<float>;
Linear linear_of(const schema::InputScale* input, const schema::Linear* linear,
                 NormEpsilon epsilon = {});
Linear linear_of(const schema::LinearLayer* layer, NormEpsilon epsilon = {});

}  // namespace thimble
