#include "runtime/models/decoder/decoder.h"

#include <algorithm>

#include "format/layers.h"
#include "format/text_tables.h"
#include "kernels/rotation.h"
#include "runtime/layers/embedding.h"
#include "runtime/layers/feed_forward.h"
#include "runtime/layers/lm_head.h"
#include "runtime/layers/paged_attention.h"
#include "runtime/layers/patch_token.h"
#include "runtime/layers/self_attention.h"

namespace thimble {
namespace {

#ifdef THIMBLE_WITHOUT_PIPELINE
constexpr bool kHasPipeline = false;
#else
constexpr bool kHasPipeline = true;
#endif

// Calls visit(matrix_index) for each that a pass multiplies by.
template <class Visit>
void for_each_matrix(const schema::Decoder& config, const Visit& visit) {
  for (uint32_t index = 0; index < config.layers()->size(); ++index) {
    const auto [attention, feed_forward] = decoder_layer(config, index);
    for (const Linear* linear :
         {&attention.query, &attention.key, &attention.value, &attention.output, &feed_forward.gate,
          &feed_forward.up, &feed_forward.down})
      visit(linear->matrix);
  }
  visit(config.head());
}

MatmulLimits matmul_limits(const ModelFile& model, uint32_t batch_tokens) {
  MatmulLimits limits;
  for_each_matrix(model.decoder(), [&](uint32_t index) { limits.add(model, index, batch_tokens); });
  return limits;
}

uint32_t most_scratch_columns(const schema::Decoder& config) {
  uint32_t columns = 0;
  for (uint32_t index = 0; index < config.layers()->size(); ++index) {
    const auto [attention, feed_forward] = decoder_layer(config, index);
    columns = std::max({columns, scratch_columns(attention), scratch_columns(feed_forward)});
  }
  return columns;
}

uint32_t most_projection_columns(const schema::Decoder& config) {
  uint32_t columns = 0;
  for (uint32_t index = 0; index < config.layers()->size(); ++index)
    columns = std::max(columns, projection_columns(decoder_layer(config, index).attention));
  return round_up(columns, kUnitColumns);
}

// Moves the rows whose logits are wanted to the front, and returns how many they are.
uint32_t keep_logit_rows(std::span<const Sequence> sequences, Rows rows, uint32_t columns) {
  uint32_t kept = 0;
  uint32_t end = 0;
  for (const Sequence& sequence : sequences) {
    end += static_cast<uint32_t>(sequence.tokens.size());
    for (uint32_t row = end - sequence.logit_rows; row < end; ++row, ++kept) {
      if (row != kept) std::copy_n(rows[row], columns, rows[kept]);
    }
  }
  return kept;
}

uint32_t count_tokens(std::span<const Sequence> sequences) {
  size_t tokens = 0;
  for (const Sequence& sequence : sequences) tokens += sequence.tokens.size();
  return static_cast<uint32_t>(tokens);
}

Rows mixed_rows(const AttentionLayer& attention, Rows scratch) {
  return scratch.from_column(projection_columns(attention));
}

// All of a layer that follows its mixer, where each token is on its own.
void finish_layer(Matmul& matmul, uint32_t index, Rows x, uint32_t tokens, Rows scratch) {
  const schema::Decoder& config = matmul.model().decoder();
  const auto [attention, feed_forward] = decoder_layer(config, index);
  matmul.apply(Operation::output, mixed_rows(attention, scratch), tokens,
               {{attention.output, x, Combine::add}});
  add_feed_forward(matmul, feed_forward, x, tokens, scratch);
  matmul.engine().tap.show({Site::layer_output, x, tokens, config.hidden_size(), index});
}

}  // namespace

Decoder::Decoder(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens)
    : matmul_(arena, engine, model, matmul_limits(model, batch_tokens)),
      layer_held_columns_(most_projection_columns(model.decoder())),
      kinds_(arena.take<kv::Kind>(Purpose::activations, batch_tokens)),
      bytes_before_rows_(arena.ledger().bytes(Purpose::activations)) {
  const schema::Decoder& config = model.decoder();
  const uint32_t residual_columns = round_up(config.hidden_size(), kUnitColumns);
  const uint32_t scratch_column = residual_columns + row_stride(config.head_size());
  residual_ = take_rows(arena, batch_tokens, scratch_column + most_scratch_columns(config));
  if (!arena.placing()) return;
  for_each_matrix(config, [&](uint32_t index) { matrix_bytes_ += model.matrix(index).bytes(); });
  rotations_ = residual_.from_column(residual_columns);
  scratch_ = residual_.from_column(scratch_column);
}

uint64_t Decoder::workspace_bytes(const ModelFile& model, const kv::Shape& cache_shape,
                                  uint32_t batch_tokens) {
  return std::max(
      Matmul::workspace_bytes(matmul_limits(model, batch_tokens), model.decoder().hidden_size()),
      PagedAttention::workspace_bytes(cache_shape, batch_tokens));
}

uint32_t Decoder::held_columns() const {
  return matmul_.model().decoder().layers()->size() * layer_held_columns_;
}

void Decoder::ready(Sequence& sequence) {
  kv::Cache& cache = sequence.state->cache();
  sequence.maintenance_nanoseconds += PagedAttention(matmul_.engine(), cache.shape()).ready(cache);
}

// The residual stream x has a row for each token:
//
//   x = embedding(tokens)
//   for each layer:  x += output(attention(norm(x)));  x += feed_forward(norm(x))
//   logits = head(norm(x))
void Decoder::forward(std::span<Sequence> sequences, float* logits, Rows held) {
  const schema::Decoder& config = matmul_.model().decoder();
  const bool pipelined = takes_pipeline(sequences, held);
  pipelined ? run_pipeline(sequences[0]) : run_layers({matmul_, sequences, 0, held});

  // Past the last mixer, a token matters only for its own logits. But a tap sees them all.
  const uint32_t last = config.layers()->size() - 1;
  const AttentionLayer attention = decoder_layer(config, last).attention;
  const bool tapped = matmul_.engine().tap.is_set();
  uint32_t tokens = count_tokens(sequences);
  if (!tapped) {
    keep_logit_rows(sequences, mixed_rows(attention, scratch_), attention.query_columns());
    tokens = keep_logit_rows(sequences, residual_, config.hidden_size());
  }
  if (tokens > 0) finish_layer(matmul_, last, residual_, tokens, scratch_);
  if (tapped) tokens = keep_logit_rows(sequences, residual_, config.hidden_size());
  if (tokens > 0) lm_head(matmul_, residual_, tokens, logits);
}

bool Decoder::takes_pipeline(std::span<const Sequence> sequences, Rows held) {
  const Engine& engine = matmul_.engine();
  if (!kHasPipeline || sequences.size() != 1 || held.values != nullptr || engine.tap.is_set())
    return false;
  const uint32_t tokens = Pipeline::most_lane_tokens(engine, count_tokens(sequences));
  const kv::Shape& shape = sequences[0].state->cache().shape();
  return tokens > 0 && pipeline_.admits(engine, std::max(matmul_.least_lane_bytes(tokens),
                                                         PagedAttention::least_lane_bytes(shape)));
}

void Decoder::run_pipeline(Sequence& whole) {
  if (!kHasPipeline) return;
  const auto tokens = static_cast<uint32_t>(whole.tokens.size());
  uint64_t maintenance_nanoseconds = 0;
  pipeline_.run(matmul_.engine(), tokens, [&](Pipeline::Lane& lane) {
    const uint32_t first = lane.first_token();
    Sequence own = whole.part(first, lane.end_token(), hidden_size());
    Matmul matmul = matmul_.beside(lane.engine(), first);
    run_layers({matmul, {&own, 1}, first, {}, &lane});
    if (first == 0)
      maintenance_nanoseconds = own.maintenance_nanoseconds;  // The others ran beside it.
  });
  whole.maintenance_nanoseconds = maintenance_nanoseconds;
}

void Decoder::run_layers(const Part& part) const {
  const schema::Decoder& config = matmul_.model().decoder();
  const Rows x = residual_.from_row(part.first_row);
  const Rows scratch = scratch_.from_row(part.first_row);
  const Batch batch = embed_tokens(part);
  for (uint32_t index = 0; index < config.layers()->size() && batch.tokens > 0; ++index) {
    if (index > 0) finish_layer(part.matmul, index - 1, x, batch.tokens, scratch);
    const AttentionLayer attention = decoder_layer(config, index).attention;
    part.matmul.engine().tap.show({Site::layer_input, x, batch.tokens, hidden_size(), index});
    if (kHasPipeline && part.lane != nullptr) part.lane->await_turn();
    self_attention(part.matmul, attention, batch, x,
                   part.held.values != nullptr ? held_by(index, part.held) : scratch,
                   mixed_rows(attention, scratch));
    if (kHasPipeline && part.lane != nullptr) part.lane->end_turn();
  }
}

void Decoder::accept_drafts(SequenceState& state, Rows held, uint32_t first_row, uint32_t tokens) {
  const auto rows_of = [&](uint32_t layer) {
    return attention_rows(decoder_layer(matmul_.model().decoder(), layer).attention,
                          held_by(layer, held).from_row(first_row), rotations_.from_row(first_row),
                          kinds_ + first_row);
  };
  state.for_each_cache([&](const kv::Cache& cache) {
    PagedAttention(matmul_.engine(), cache.shape()).accept_drafts(cache, tokens, rows_of);
  });
  state.commit(tokens);
}

Batch Decoder::embed_tokens(const Part& part) const {
  const ModelFile& model = matmul_.model();
  Engine& engine = part.matmul.engine();
  const Timed timed(engine.profile, Operation::embed);
  const std::span frequencies = values_of(model.decoder().rope_frequencies());
  const uint32_t hidden_size = model.decoder().hidden_size();
  const Rows x = residual_;

  uint32_t row = part.first_row;
  for (const Sequence& sequence : part.sequences) {
    uint64_t position = sequence.position();
    const float* patch_row = sequence.patch_rows;
    for (const uint32_t token : sequence.tokens) {
      if (is_patch(token)) {
        std::copy_n(patch_row, hidden_size, x[row]);
        patch_row += hidden_size;
        kinds_[row] = kv::Kind::patch;
      } else {
        embed(model, engine.kernels, token, x[row]);
        const bool special = sequence.of_frames && is_control(*model.model().tokenizer(), token);
        kinds_[row] = special ? kv::Kind::special : kv::Kind::text;
      }
      kernels::make_rotation(frequencies, position++, rotations_[row++]);
    }
  }
  return {part.sequences, row - part.first_row, rotations_.from_row(part.first_row),
          kinds_ + part.first_row};
}

}  // namespace thimble
