#include "runtime/decoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "format/text_tables.h"
#include "kernels/rotation.h"
#include "runtime/embedding.h"
#include "runtime/patch_token.h"

namespace thimble {
namespace {

using kernels::Combine;

// A head's remainder is read only for this many of the best logits.
constexpr uint32_t kRefinedLogits = 64;

// The search for them passes over this many at once.
constexpr uint32_t kScannedLogits = 128;

kernels::InputRecipe scaled(const flatbuffers::Vector<float>* gain) {
  return {gain->size(), gain->data()};
}

Product biased(uint32_t matrix, const flatbuffers::Vector<float>* bias, Rows out,
               Combine combine = Combine::store) {
  return {matrix, out, combine, values_of(bias).data()};
}

}  // namespace

ProjectorLoad Decoder::load(const ModelFile& model, uint32_t batch_tokens) {
  ProjectorLoad load;
  for (const schema::Layer* layer : *model.decoder().layers()) {
    for (const uint32_t matrix : {layer->query(), layer->key(), layer->value(), layer->output(),
                                  layer->gate(), layer->up(), layer->down()})
      load.add(model, matrix, batch_tokens);
  }
  load.add(model, model.decoder().head(), batch_tokens);
  return load;
}

Decoder::Decoder(Arena& arena, Engine& engine, const ModelFile& model,
                 const cache::Shape& cache_shape, uint32_t batch_tokens)
    : engine_(engine),
      model_(model),
      shape_(model.decoder()),
      query_columns_(shape_.query_heads() * shape_.head_size()),
      key_columns_(shape_.kv_heads() * shape_.head_size()),
      projector_(arena, engine, model, load(model, batch_tokens)),
      attention_(engine, cache_shape),
      residual_(take_rows(arena, batch_tokens, round_up(shape_.width(), kUnitColumns))),
      hidden_(take_rows(arena, batch_tokens,
                        std::max(shape_.hidden_width(), 2 * (query_columns_ + key_columns_)))),
      kinds_(arena.take<cache::Kind>(Purpose::activations, batch_tokens)) {
  const Rows rotations = take_rows(arena, batch_tokens, shape_.head_size());
  if (!arena.placing()) return;
  attention_rows_ = {.queries = hidden_,
                     .keys = hidden_.from_column(query_columns_),
                     .values = hidden_.from_column(query_columns_ + key_columns_),
                     .rotations = rotations,
                     .out = hidden_.from_column(query_columns_ + 2 * key_columns_),
                     .kinds = kinds_};
}

void Decoder::forward(std::span<Sequence> sequences, float* logits) {
  uint32_t tokens = embed_tokens(sequences);
  if (tokens == 0) return;
  const uint32_t layers = shape_.layers()->size();
  for (uint32_t layer = 0; layer < layers; ++layer) {
    attend(layer, sequences, tokens);

    // Past the last attention, a token matters only for its own logits.
    if (layer + 1 == layers && tap_.visit == nullptr) {
      keep_wanted(sequences, attention_rows_.out, query_columns_);
      tokens = keep_wanted(sequences, residual_, shape_.width());
    }
    if (tokens > 0) feed_forward(layer, tokens);
  }
  if (tap_.visit != nullptr) tokens = keep_wanted(sequences, residual_, shape_.width());
  if (tokens > 0) predict(tokens, logits);

  for (const Sequence& sequence : sequences) {
    sequence.cache->advance(static_cast<uint32_t>(sequence.tokens.size()));
  }
}

uint32_t Decoder::embed_tokens(std::span<const Sequence> sequences) {
  const Timed timed(engine_.profile, Operation::embed);
  const std::span turns(shape_.rope_turns()->data(), shape_.rope_turns()->size());
  uint32_t row = 0;
  for (const Sequence& sequence : sequences) {
    uint64_t position = sequence.cache->position();
    const float* patch_row = sequence.patch_rows;
    for (const uint32_t token : sequence.tokens) {
      if (is_patch(token)) {
        std::copy_n(std::exchange(patch_row, patch_row + shape_.width()), shape_.width(),
                    residual_[row]);
        kinds_[row] = cache::Kind::patch;
      } else {
        embed(model_, engine_.kernels, token, residual_[row]);
        const bool special = sequence.of_frames && is_control(*model_.model().tokenizer(), token);
        kinds_[row] = special ? cache::Kind::special : cache::Kind::text;
      }
      kernels::make_rotation(turns, position++, attention_rows_.rotations[row++]);
    }
  }
  return row;
}

void Decoder::attend(uint32_t layer_index, std::span<Sequence> sequences, uint32_t tokens) {
  const schema::Layer& layer = *shape_.layers()->Get(layer_index);
  const AttentionRows& rows = attention_rows_;
  show(layer_index, Site::layer_input, residual_, tokens, shape_.width());

  projector_.project(Operation::qkv, residual_, tokens, normed(layer.attention_gain()),
                     {biased(layer.query(), layer.query_bias(), rows.queries),
                      biased(layer.key(), layer.key_bias(), rows.keys),
                      biased(layer.value(), layer.value_bias(), rows.values)});
  if (layer.query_norm() != nullptr) {
    norm_heads(rows.queries, tokens, query_columns_, layer.query_norm()->data());
    norm_heads(rows.keys, tokens, key_columns_, layer.key_norm()->data());
  }
  uint32_t row = 0;
  for (Sequence& sequence : sequences) {
    const auto count = static_cast<uint32_t>(sequence.tokens.size());
    if (count == 0) continue;
    sequence.upkeep_nanoseconds +=
        attention_.attend(*sequence.cache, layer_index, count, rows.from_row(row));
    row += count;
  }

  for (uint32_t token = 0; tap_.visit != nullptr && token < tokens; ++token) {
    // Attention rotates copies. The keys follow the queries in a row.
    for (uint32_t column = 0; column < query_columns_ + key_columns_;
         column += shape_.head_size()) {
      engine_.kernels.rotate(rows.queries[token] + column, rows.rotations[token],
                             shape_.head_size() / 2);
    }
  }
  show(layer_index, Site::queries, rows.queries, tokens, query_columns_);
  show(layer_index, Site::keys, rows.keys, tokens, key_columns_);
  show(layer_index, Site::attention_output, rows.out, tokens, query_columns_);
}

void Decoder::norm_heads(Rows rows, uint32_t tokens, uint32_t columns, const float* weight) const {
  const Timed timed(engine_.profile, Operation::qkv);
  const uint32_t size = shape_.head_size();
  for (uint32_t token = 0; token < tokens; ++token) {
    for (float* head = rows[token]; head != rows[token] + columns; head += size) {
      const float mean_square = engine_.kernels.dot(head, head, size) / static_cast<float>(size);
      const float scale = 1 / __builtin_sqrtf(mean_square + shape_.norm_epsilon());
      for (uint32_t channel = 0; channel < size; ++channel)
        head[channel] *= scale * weight[channel];
    }
  }
}

void Decoder::feed_forward(uint32_t layer_index, uint32_t tokens) {
  const schema::Layer& layer = *shape_.layers()->Get(layer_index);
  projector_.project(Operation::output, attention_rows_.out, tokens, scaled(layer.output_gain()),
                     {biased(layer.output(), layer.output_bias(), residual_, Combine::add)});
  show(layer_index, Site::feed_forward_input, residual_, tokens, shape_.width());

  projector_.project(Operation::gate_up, residual_, tokens, normed(layer.feed_forward_gain()),
                     {{layer.gate(), hidden_}, {layer.up(), hidden_, Combine::swiglu}});
  show(layer_index, Site::hidden, hidden_, tokens, shape_.hidden_width());

  projector_.project(Operation::down, hidden_, tokens, scaled(layer.down_gain()),
                     {{layer.down(), residual_, Combine::add}});
  show(layer_index, Site::layer_output, residual_, tokens, shape_.width());
}

void Decoder::predict(uint32_t tokens, float* logits) {
  const Rows out{logits, shape_.vocabulary()};
  projector_.project(Operation::head, residual_, tokens, normed(shape_.head_gain()),
                     {{shape_.head(), out}});

  const int32_t remainder = model_.model().matrices()->Get(shape_.head())->remainder();
  for (uint32_t token = 0; remainder >= 0 && token < tokens; ++token) {
    refine(model_.matrix(remainder), residual_[token], out[token]);
  }
}

void Decoder::refine(const Matrix& remainder, const float* row, float* logits) {
  const Timed timed(engine_.profile, Operation::head);
  const uint32_t vocabulary = shape_.vocabulary();

  // A heap with the worst on top. Of equal logits, the earlier is the better.
  const auto better = [logits](uint32_t a, uint32_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  std::array<uint32_t, kRefinedLogits> storage{};
  const std::span best(storage.data(), std::min(kRefinedLogits, vocabulary));
  for (uint32_t token = 0; token < best.size(); ++token) best[token] = token;
  std::make_heap(best.begin(), best.end(), better);
  float threshold = logits[best.front()];
  for (uint32_t first = kRefinedLogits; first < vocabulary; first += kScannedLogits) {
    const uint32_t end = std::min(first + kScannedLogits, vocabulary);
    if (!(engine_.kernels.maximum(logits + first, end - first) > threshold)) continue;
    for (uint32_t token = first; token < end; ++token) {
      if (!(logits[token] > threshold)) continue;
      std::pop_heap(best.begin(), best.end(), better);
      best.back() = token;
      std::push_heap(best.begin(), best.end(), better);
      threshold = logits[best.front()];
    }
  }

  projector_.add_to_outputs(remainder, row, normed(shape_.head_gain()), best, logits);
  engine_.profile[Operation::head].bytes += best.size() * remainder.strip_bytes();
}

// Moves the rows whose logits are wanted to the front, and counts them.
uint32_t Decoder::keep_wanted(std::span<const Sequence> sequences, Rows rows,
                              uint32_t columns) const {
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

kernels::InputRecipe Decoder::normed(const flatbuffers::Vector<float>* gain) const {
  return {gain->size(), gain->data(), true, shape_.norm_epsilon()};
}

void Decoder::show(uint32_t layer, Site site, Rows rows, uint32_t tokens, uint32_t columns) const {
  if (tap_.visit == nullptr) return;
  tap_.visit(tap_.context, {layer, site, rows.values, tokens, columns, rows.stride});
}

}  // namespace thimble
