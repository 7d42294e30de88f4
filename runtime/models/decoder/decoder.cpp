#include "runtime/models/decoder/decoder.h"

#include <algorithm>

#include "format/layers.h"
#include "format/text_tables.h"
#include "kernels/rotation.h"
#include "runtime/layers/embedding.h"
#include "runtime/layers/lm_head.h"
#include "runtime/layers/paged_attention.h"
#include "runtime/layers/patch_token.h"
#include "runtime/layers/residual.h"
#include "runtime/layers/self_attention.h"

namespace thimble {
namespace {

uint32_t residual_columns(const schema::Decoder& config) {
  return round_up(config.hidden_size(), kUnitColumns);
}

// Moves the first columns of the rows whose logits are wanted to the front.
void keep_logit_rows(Batch& batch, Rows rows, uint32_t columns) {
  uint32_t kept = 0;
  batch.for_each_sequence([&](const Sequence& sequence, uint32_t first_row, uint32_t tokens) {
    const uint32_t end = first_row + tokens;
    for (uint32_t row = end - sequence.logit_rows; row < end; ++row, ++kept) {
      if (row != kept) std::copy_n(rows[row], columns, rows[kept]);
    }
  });
  batch.tokens = kept;
  batch.logit_rows_only = true;
}

}  // namespace

Decoder::Decoder(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens)
    : Decoder(arena, engine, model, batch_tokens, LayerSizes(model, batch_tokens)) {}

Decoder::Decoder(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens,
                 const LayerSizes& sizes)
    : matmul_(arena, engine, model, sizes.matmul),
      layer_held_columns_(sizes.held_columns),
      kinds_(arena.take<kv::Kind>(Purpose::activations, batch_tokens)),
      bytes_before_rows_(arena.ledger().bytes(Purpose::activations)),
      matrix_bytes_(sizes.matrix_bytes),
      mixer_lane_bytes_(sizes.mixer_lane_bytes),
      rotations_column_(residual_columns(config()) * (has_per_layer_inputs(config()) ? 2 : 1)),
      scratch_column_(rotations_column_ + rope_tables(config()) * row_stride(config().head_size())),
      rows_(take_rows(arena, batch_tokens, scratch_column_ + sizes.scratch_columns)) {}

uint64_t Decoder::workspace_bytes(const ModelFile& model, const kv::Shape& cache_shape,
                                  uint32_t batch_tokens) {
  const LayerSizes sizes(model, batch_tokens);
  return std::max({Matmul::workspace_bytes(sizes.matmul, model.decoder().hidden_size()),
                   PagedAttention::workspace_bytes(cache_shape, batch_tokens),
                   uint64_t{sizes.mixer_lanes} * sizes.mixer_lane_bytes});
}

uint32_t Decoder::held_columns() const { return stateful_layers(config()) * layer_held_columns_; }

void Decoder::ready(Sequence& sequence) {
  kv::Cache& cache = sequence.state->cache();
  sequence.maintenance_nanoseconds += PagedAttention(matmul_.engine(), cache.shape()).ready(cache);
}

uint64_t Decoder::step_limit_tokens(uint64_t position, uint64_t logits_from) const {
  const uint64_t first = matmul_.engine().tap.is_set() ? position : std::max(position, logits_from);
  if (first == UINT64_MAX || stateful_layers(config()) == config().layers()->size())
    return UINT64_MAX;
  return round_up(first + 1, kv::kPageSlots) - position;
}

// The residual stream x has a row for each token:
//
//   x = embedding(tokens)
//   for each layer:  x += output(mixer(norm(x)));  x += feed_forward(norm(x))
//   logits = head(norm(x))
void Decoder::forward(std::span<Sequence> sequences, float* logits, Rows held) {
  LayerPass pass = pass_of(matmul_, sequences, 0);
  if (pass.batch.tokens == 0) return;
  takes_pipeline(pass.batch, held) ? run_pipeline(sequences[0]) : run_stateful_layers(pass, held);

  // Past the last mixer that keeps a state, a token matters only for its own logits. But a tap sees
  // them all.
  const uint32_t last = stateful_layers(config()) - 1;
  const Engine& engine = matmul_.engine();
  if (!engine.tap.is_set())
    keep_logit_rows(pass.batch, rows_, scratch_column_ + mixed_columns(config(), last));
  if (pass.batch.tokens == 0) return;
  pass.finish_layer(last);
  for (uint32_t index = last + 1; !kLlamaOnly && index < config().layers()->size(); ++index) {
    pass.run_mixer(index);
    pass.finish_layer(index);
  }
  if (engine.tap.is_set()) keep_logit_rows(pass.batch, rows_, hidden_size());
  if (pass.batch.tokens == 0) return;

  lm_head(matmul_, pass.x, pass.batch.tokens, logits);
  if (const float cap = logit_cap(config()); cap != 0) {
    const Timed timed(matmul_.engine().profile, Operation::head);
    const uint32_t vocabulary = config().vocabulary();
    for_each_token(engine, pass.batch.tokens, [&](uint32_t token) {
      engine.kernels.soft_cap(logits + size_t{token} * vocabulary, vocabulary, cap);
    });
  }
}

LayerPass Decoder::pass_of(Matmul& matmul, std::span<Sequence> sequences,
                           uint32_t first_row) const {
  size_t tokens = 0;
  for (const Sequence& sequence : sequences) tokens += sequence.tokens.size();
  const Rows rows = rows_.from_row(first_row);
  return {matmul,
          {sequences, static_cast<uint32_t>(tokens), rows.from_column(rotations_column_),
           row_stride(config().head_size()), kinds_ + first_row},
          rows,
          rows.from_column(residual_columns(config())),
          rows.from_column(scratch_column_)};
}

bool Decoder::takes_pipeline(const Batch& batch, Rows held) {
  const Engine& engine = matmul_.engine();
  if (!kHasPipeline || batch.sequences.size() != 1 || held.values != nullptr || engine.tap.is_set())
    return false;
  const uint32_t tokens = Pipeline::most_lane_tokens(engine, batch.tokens);
  const kv::Shape& shape = batch.sequences[0].state->cache().shape();
  return tokens > 0 &&
         pipeline_.admits(engine,
                          std::max({matmul_.least_lane_bytes(tokens), uint64_t{mixer_lane_bytes_},
                                    PagedAttention::least_lane_bytes(shape)}));
}

void Decoder::run_pipeline(Sequence& whole) {
  if (!kHasPipeline) return;
  const auto tokens = static_cast<uint32_t>(whole.tokens.size());
  std::array<uint64_t, Pipeline::kMostLanes> maintenance_nanoseconds{};
  pipeline_.run(matmul_.engine(), tokens, [&](Pipeline::Lane& lane) {
    const uint32_t first = lane.first_token();
    Sequence own = whole.part(first, lane.end_token(), hidden_size());
    Matmul matmul = matmul_.beside(lane.engine(), first);
    LayerPass pass = pass_of(matmul, {&own, 1}, first);
    pass.lane = &lane;
    run_stateful_layers(pass, {});
    maintenance_nanoseconds[lane.index()] = own.maintenance_nanoseconds;
  });
  whole.maintenance_nanoseconds = std::ranges::max(maintenance_nanoseconds);  // They overlapped.
}

void Decoder::run_stateful_layers(const LayerPass& pass, Rows held) const {
  embed_tokens(pass);
  for (uint32_t index = 0, layers = stateful_layers(config()); index < layers; ++index) {
    if (index > 0) pass.finish_layer(index - 1);
    pass.run_mixer(index, held.values != nullptr ? held_by(index, held) : Rows{});
  }
}

void Decoder::accept_drafts(SequenceState& state, Rows held, uint32_t first_row, uint32_t tokens) {
  Engine& engine = matmul_.engine();
  const Batch batch = pass_of(matmul_, {}, first_row).batch;
  const auto projections = [&](uint32_t layer) { return held_by(layer, held).from_row(first_row); };
  const auto rows_of = [&](uint32_t layer) {
    return attention_rows(attention_layer(config(), layer), batch, {layer, projections(layer)});
  };
  state.for_each_cache([&](const kv::Cache& cache) {
    PagedAttention(engine, cache.shape()).accept_drafts(cache, tokens, rows_of);
  });
  for (uint32_t layer = 0; !kLlamaOnly && layer < stateful_layers(config()); ++layer)
    accept_recurrent(engine, config(), layer, state, projections(layer), tokens);
  state.commit(tokens);
}

void Decoder::embed_tokens(const LayerPass& pass) const {
  const ModelFile& model = matmul_.model();
  Engine& engine = pass.matmul.engine();
  const Batch& batch = pass.batch;
  const Timed timed(engine.profile, Operation::embed);
  const EmbeddingTable table{config().embedding(), config().embedding_scale()->data()};

  uint32_t row = 0;
  for (const Sequence& sequence : batch.sequences) {
    uint64_t position = sequence.position() - sequence.state->cache().rope_origin();
    const float* patch_row = sequence.patch_rows;
    for (const uint32_t token : sequence.tokens) {
      if (is_patch(token)) {
        std::copy_n(patch_row, hidden_size(), pass.x[row]);
        patch_row += hidden_size();
        batch.kinds[row] = kv::Kind::patch;
      } else {
        read_row(model, engine, table, token, pass.x[row]);
        const bool special = sequence.of_frames && is_control(*model.model().tokenizer(), token);
        batch.kinds[row] = special ? kv::Kind::special : kv::Kind::text;
      }
      if (has_per_layer_inputs(config()))
        std::copy_n(pass.x[row], hidden_size(), pass.embeddings[row]);
      for (uint32_t rope = 0; rope < rope_tables(config()); ++rope)
        kernels::make_rotation(rope_frequencies(config(), rope), position,
                               batch.rotations_by(rope)[row]);
      ++position;
      ++row;
    }
  }
  if (has_per_layer_inputs(config()))
    engine.tap.show({Site::embedding, pass.embeddings, batch.tokens, hidden_size()});
}

}  // namespace thimble
