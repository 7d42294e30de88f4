#include "runtime/layers/per_layer_input.h"

#include <algorithm>

#include "runtime/layers/embedding.h"
#include "runtime/layers/feed_forward.h"
#include "runtime/layers/residual.h"

namespace thimble {
namespace {

// The scratch has three such parts: the gates, the projections and the table's rows.
uint32_t part_columns(const PerLayerInputLayer& layer) {
  return round_up(layer.size(), kUnitColumns);
}

}  // namespace

uint32_t scratch_columns(const PerLayerInputLayer& layer, uint32_t hidden_size) {
  return std::max(3 * part_columns(layer),
                  BlockOutput{layer.down, layer.output_norm}.scratch_columns(hidden_size));
}

void add_per_layer_input(Matmul& matmul, uint32_t index, const Batch& batch, Rows embeddings,
                         Rows x, Rows scratch) {
  Engine& engine = matmul.engine();
  const schema::Decoder& decoder = matmul.model().decoder();
  const PerLayerInputLayer layer = per_layer_input_layer(decoder, index);
  const Rows gates = scratch;
  const Rows inputs = gates.from_column(part_columns(layer));
  const Rows table_rows = inputs.from_column(part_columns(layer));

  matmul.apply(Operation::embed, embeddings, batch.tokens, {{layer.projection, inputs}});
  matmul.apply(Operation::embed, x, batch.tokens, {{layer.gate, gates}});
  {
    const Timed timed(engine.profile, Operation::embed);
    batch.for_each_sequence([&](const Sequence& sequence, uint32_t row, uint32_t tokens) {
      for (const uint32_t token : sequence.tokens.last(tokens)) {
        read_row(matmul.model(), engine, {layer.table, layer.table_scale},
                 token * decoder.layers()->size() + index, table_rows[row++]);
      }
    });
    engine.tap.show({Site::per_layer_row, table_rows, batch.tokens, layer.size(), index});
    for_each_token(engine, batch.tokens, [&](uint32_t token) {
      rms_norm(engine.kernels, inputs[token], layer.size(), decoder.norm_epsilon(),
               layer.projection_norm);
      engine.kernels.blend(inputs[token], 1, table_rows[token], 1, layer.size());
      engine.kernels.combine(gating_by(layer.activation), gates[token], inputs[token], gates[token],
                             layer.size());
    });
  }
  add_output(matmul, Operation::embed, {layer.down, layer.output_norm}, gates, x, batch.tokens);
}

}  // namespace thimble
