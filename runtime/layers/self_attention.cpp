#include "runtime/layers/self_attention.h"

#include "kernels/steps.h"

namespace thimble {
namespace {

template <class Visit>
void for_each_head(Rows rows, uint32_t tokens, uint32_t columns, uint32_t head_size,
                   const Visit& visit) {
  for (uint32_t token = 0; token < tokens; ++token) {
    for (uint32_t column = 0; column < columns; column += head_size)
      visit(token, rows[token] + column);
  }
}

void norm_heads(Engine& engine, const AttentionLayer& layer, Rows heads, uint32_t tokens,
                uint32_t columns, const float* weight) {
  const Timed timed(engine.profile, Operation::qkv);
  const uint32_t size = layer.head_size;
  for_each_head(heads, tokens, columns, size, [&](uint32_t /*token*/, float* head) {
    const float scale =
        kernels::norm_factor(engine.kernels.dot(head, head, size), size, layer.query.input.epsilon);
    for (uint32_t channel = 0; channel < size; ++channel) head[channel] *= scale * weight[channel];
  });
}

// Attention rotated only copies, and is done with the originals.
void show_rotated(const Engine& engine, const AttentionLayer& layer, const Batch& batch, Site site,
                  Rows heads, uint32_t columns) {
  if (!engine.tap.is_set()) return;
  for_each_head(heads, batch.tokens, columns, layer.head_size, [&](uint32_t token, float* head) {
    engine.kernels.rotate(head, batch.rotations[token], layer.head_size / 2);
  });
  engine.tap.show({site, heads, batch.tokens, columns, layer.cache_layer});
}

}  // namespace

void self_attention(Matmul& matmul, const AttentionLayer& layer, const Batch& batch, Rows x,
                    Rows projections, Rows out) {
  Engine& engine = matmul.engine();
  AttentionRows rows = attention_rows(layer, projections, batch.rotations, batch.kinds, out);
  const Rows queries = rows.queries;
  const Rows keys = rows.keys;

  matmul.apply(Operation::qkv, x, batch.tokens,
               {{layer.query, queries}, {layer.key, keys}, {layer.value, rows.values}});
  if (layer.query_norm != nullptr) {
    norm_heads(engine, layer, queries, batch.tokens, layer.query_columns(), layer.query_norm);
    norm_heads(engine, layer, keys, batch.tokens, layer.key_columns(), layer.key_norm);
  }

  for (Sequence& sequence : batch.sequences) {
    const auto tokens = static_cast<uint32_t>(sequence.tokens.size());
    if (tokens == 0) continue;
    const kv::Cache& cache = sequence.state->cache_of(layer.cache_layer);
    sequence.maintenance_nanoseconds +=
        PagedAttention(engine, cache.shape())
            .attend(cache, layer.cache_layer, sequence.position(), tokens, rows, sequence.drafts);
    rows = rows.from_row(tokens);
  }

  show_rotated(engine, layer, batch, Site::queries, queries, layer.query_columns());
  show_rotated(engine, layer, batch, Site::keys, keys, layer.key_columns());
}

}  // namespace thimble
