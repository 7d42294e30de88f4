#include "runtime/layers/self_attention.h"

#include "runtime/layers/residual.h"

namespace thimble {
namespace {

void norm_heads(const kernels::KernelSet& kernels, const AttentionLayer& layer, float* heads,
                uint32_t columns, const float* weights) {
  for (uint32_t column = 0; column < columns; column += layer.head_size)
    rms_norm(kernels, heads + column, layer.head_size, layer.query.input.epsilon, weights);
}

// out *= sigmoid(gates), for one token.
void apply_gates(const kernels::KernelSet& kernels, const AttentionLayer& layer, const float* gates,
                 float* out) {
  if (layer.gate_columns == layer.query_columns())
    return kernels.combine(Combine::glu, gates, out, out, layer.gate_columns);
  for (size_t head = 0; head < layer.query_heads; ++head) {
    kernels.rescale(out + head * layer.head_size, layer.head_size, kernels::sigmoid(gates[head]),
                    nullptr);
  }
}

// Attention rotated only copies, and is done with the originals.
void show_rotated(const Engine& engine, uint32_t head_size, Rows rotations,
                  const TappedRows& heads) {
  if (!engine.tap.is_set()) return;
  for (uint32_t token = 0; token < heads.tokens; ++token) {
    for (uint32_t column = 0; column < heads.columns; column += head_size)
      engine.kernels.rotate(heads.rows[token] + column, rotations[token], head_size / 2);
  }
  engine.tap.show(heads);
}

}  // namespace

void project(Matmul& matmul, const AttentionLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows) {
  const Rows queries = rows.projections;
  const Rows keys = queries.from_column(layer.query_columns() + layer.gate_columns);
  const Rows values = keys.from_column(layer.key_columns());
  const bool has_keys = kLlamaOnly || !layer.shares_kv;
  if (has_keys) {
    matmul.apply(Operation::qkv, x, tokens,
                 {{layer.query, queries}, {layer.key, keys}, {layer.value, values}});
  } else {
    matmul.apply(Operation::qkv, x, tokens, {{layer.query, queries}});
  }
  const bool norms_keys = has_keys && layer.key_norm != nullptr;
  const bool norms_values = !kLlamaOnly && has_keys && layer.value_norm;
  if (layer.query_norm == nullptr && !norms_keys && !norms_values) return;

  Engine& engine = matmul.engine();
  const Timed timed(engine.profile, Operation::qkv);
  for_each_token(engine, tokens, [&](uint32_t token) {
    fetch<true>(queries[token], has_keys ? projection_columns(layer) : layer.query_columns());
    if (layer.query_norm != nullptr)
      norm_heads(engine.kernels, layer, queries[token], layer.query_columns(), layer.query_norm);
    if (norms_keys)
      norm_heads(engine.kernels, layer, keys[token], layer.key_columns(), layer.key_norm);
    if (norms_values)
      norm_heads(engine.kernels, layer, values[token], layer.key_columns(), nullptr);
  });
}

void mix(Engine& engine, const AttentionLayer& layer, const Batch& batch, const MixerRows& rows) {
  const AttentionRows all = attention_rows(layer, batch, rows);
  const bool shares = !kLlamaOnly && layer.shares_kv;
  batch.for_each_sequence([&](Sequence& sequence, uint32_t first_row, uint32_t tokens) {
    const kv::Cache& cache = sequence.state->cache_of(layer.cache_layer);
    const uint64_t position = sequence.position() + sequence.tokens.size() - tokens;
    const AttentionRows own = all.from_row(first_row);
    PagedAttention attention(engine, cache.shape());
    if (shares) {
      attention.attend_again(cache, layer.cache_layer, position, tokens, own, sequence.drafts);
    } else {
      sequence.maintenance_nanoseconds +=
          attention.attend(cache, layer.cache_layer, position, tokens, own, sequence.drafts);
    }
  });

  if (!kLlamaOnly && layer.gate_columns > 0) {
    const Timed timed(engine.profile, Operation::attention);
    for_each_token(engine, batch.tokens, [&](uint32_t token) {
      apply_gates(engine.kernels, layer, all.queries[token] + layer.query_columns(),
                  all.out[token]);
    });
  }
  show_rotated(engine, layer.head_size, all.rotations,
               {Site::queries, all.queries, batch.tokens, layer.query_columns(), rows.layer});
  if (shares) return;
  show_rotated(engine, layer.head_size, all.rotations,
               {Site::keys, all.keys, batch.tokens, layer.key_columns(), rows.layer});
  engine.tap.show({Site::values, all.values, batch.tokens, layer.key_columns(), rows.layer});
}

}  // namespace thimble
