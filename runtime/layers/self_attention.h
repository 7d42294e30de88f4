// Grouped-query attention over each sequence's own KV cache, as a mixer.
#pragma once

#include <array>
#include <cstdint>

#include "format/layers.h"
#include "runtime/compute/matmul.h"
#include "runtime/layers/batch.h"
#include "runtime/layers/mixer.h"
#include "runtime/layers/paged_attention.h"

namespace thimble {

// A layer that shares another's keys and values has only the first.
inline std::array<const Linear*, 3> linears_of(const AttentionLayer& layer) {
  if (!kLlamaOnly && layer.shares_kv) return {&layer.query};
  return {&layer.query, &layer.key, &layer.value};
}

// The queries, any gates, the keys and the values, side by side.
inline uint32_t projection_columns(const AttentionLayer& layer) {
  return layer.query_columns() + layer.gate_columns + 2 * layer.key_columns();
}

inline AttentionRows attention_rows(const AttentionLayer& layer, const Batch& batch,
                                    const MixerRows& rows) {
  const Rows keys = rows.projections.from_column(layer.query_columns() + layer.gate_columns);
  return {rows.projections,
          keys,
          keys.from_column(layer.key_columns()),
          batch.rotations_by(layer.rope_table),
          rows.out,
          batch.kinds};
}

void project(Matmul& matmul, const AttentionLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows);
void mix(Engine& engine, const AttentionLayer& layer, const Batch& batch, const MixerRows& rows);

}  // namespace thimble
