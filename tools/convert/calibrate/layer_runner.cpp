#include "tools/convert/calibrate/layer_runner.h"

#include <algorithm>
#include <functional>

#include "tools/convert/families/decoder.h"

namespace thimble::convert {
namespace {

// The types of a model's layer, but int8 for its last group.
Recipe recipe_like(const ModelBuilder& model, uint32_t layer) {
  const Groups groups = model.select({Role::decoder_layer}, layer);
  std::map<std::string, Encoding> encodings;
  for (const LinearGroup* group : groups) {
    for (const SourceMatrix& source : group->matrices) {
      const Matrix matrix = model.matrix(*source.index);
      encodings[source.name] = group == groups.back() ? Encoding{WeightType::int8}
                                                      : Encoding{matrix.type, matrix.group_columns};
    }
  }
  return Recipe("int4:128", 128).with(encodings);
}

void copy_packed(const ModelBuilder& model, const LinearGroup& copied, ModelBuilder& copy) {
  const LinearGroup& group = model.group_like(copied);
  *copied.input_scale = *group.input_scale;
  for (size_t at = 0; at < group.matrices.size(); ++at) {
    const Matrix matrix = model.matrix(*group.matrices[at].index);
    std::copy_n(matrix.data, matrix.bytes(), copy.matrix_data(*copied.matrices[at].index));
  }
}

}  // namespace

void LayerRunner::place(TensorMap map, const Recipe& recipe) {
  loaded_.reset();
  copy_.model = std::move(map.model);
  copy_.groups = std::move(map.groups);
  copy_.place(recipe);
}

// Whatever the recipe leaves an integer type goes unused, and stays zero.
void LayerRunner::load_floats() {
  Packer packer = {context_.checkpoint.tensors(), copy_, context_.threads};
  for (const LinearGroup& group : copy_.groups) {
    if (!copy_.has_integers({&group})) packer.pack(group);
  }
  loaded_.emplace(copy_.seal(), 1, most_tokens_, context_.threads);
}

void LayerRunner::place_decoder_layer(uint32_t layer, const std::vector<FloatMatrix>& streams,
                                      const Recipe& recipe) {
  const Config& config = context_.checkpoint.config();
  if ((layer == 0 && config.per_layer_size != 0) ||
      std::ranges::count(config.layers, std::optional(layer), &LayerConfig::kv_layer) > 0)
    kept_streams_[layer] = streams;
  place(context_.checkpoint.map(context_.base, {layer, layer + 1}), recipe);
}

CopiedPart LayerRunner::decoder_part(uint32_t layer, const std::vector<Sample>& samples) {
  return {copy_.select({Role::decoder_layer}, layer),
          [this, layer, &samples](size_t sample, const Tap& tap) {
            run_decoder_layer(layer, samples[sample], sample, tap);
          }};
}

CopiedPart LayerRunner::load_decoder_layer(uint32_t layer, const std::vector<Sample>& samples,
                                           const std::vector<FloatMatrix>& streams) {
  place_decoder_layer(layer, streams, Recipe("int4:128", 128, {"layers.*=fp32"}));
  load_floats();
  return decoder_part(layer, samples);
}

CopiedPart LayerRunner::load_integer_layer(uint32_t layer, const std::vector<Sample>& samples,
                                           const std::vector<FloatMatrix>& streams,
                                           const Survey& survey, const ModelBuilder* rounded) {
  place_decoder_layer(layer, streams,
                      rounded != nullptr ? recipe_like(*rounded, layer)
                                         : Recipe("int4:128", 128, {"layers.*=int8"}));
  CopiedPart part = decoder_part(layer, samples);
  Packer packer = {context_.checkpoint.tensors(), copy_, context_.threads};
  for (const LinearGroup* group : copy_.select({Role::decoder_layer})) {
    part.own_scales[group] = *group->input_scale;
    if (rounded != nullptr && group != part.groups.back()) {
      copy_packed(*rounded, *group, copy_);
    } else {
      packer.pack(*group, &survey.input_sizes.at(group->name()), Rounding::as_inputs);
    }
  }
  for (const auto& own : copy_.model.decoder->layers) own->fp16_keys = survey.fp16_keys[layer];
  loaded_.emplace(copy_.seal(), 1, most_tokens_, context_.threads, THIMBLE_CACHE_TIERED);
  return part;
}

// The copy's embeddings are zeros, so whatever they would give is written over. A layer that shares
// keys comes after their owner, of which the caller's tap is shown only the keys.
void LayerRunner::run_decoder_layer(uint32_t layer, const Sample& sample, size_t sample_index,
                                    const Tap& tap) {
  const Checkpoint& checkpoint = context_.checkpoint;
  const std::optional<uint32_t> owner = checkpoint.config().layers[layer].kv_layer;
  std::map<Site, uint32_t> fed_rows;
  const auto feed = [&](const TappedRows& shown, const auto& row_at) {
    for (uint32_t token = 0; token < shown.tokens; ++token)
      std::ranges::copy(row_at(fed_rows[shown.site]++), shown.rows[token]);
  };
  const auto feed_kept = [&](const TappedRows& shown, uint32_t kept) {
    feed(shown, [&](uint32_t at) { return kept_streams_.at(kept)[sample_index][at]; });
  };
  const auto table_row = [&](uint32_t at) {
    FloatMatrix row = read_rows(checkpoint.tensors(), kPerLayerEmbeddingName,
                                sample.tokens[at] * checkpoint.config().layer_count() + layer, 1);
    std::ranges::transform(row.values, copy_.model.decoder->per_layer_embedding->scale,
                           row.values.begin(), std::multiplies());
    return row.values;
  };
  const auto visit = [&](const TappedRows& shown) {
    if (shown.site == Site::embedding) return feed_kept(shown, 0);
    if (owner && shown.layer == 0 && shown.site != Site::linear_input && shown.site != Site::keys) {
      if (shown.site == Site::layer_input) feed_kept(shown, *owner);
    } else if (shown.site == Site::per_layer_row) {
      feed(shown, table_row);
    } else {
      tap.show(shown);
    }
  };
  thimble_session* session = loaded_->sessions().front();
  thimble_session_reset(session);
  with_tap(visit, [&](const Tap& own) {
    loaded_->evaluate(session, Tokens(sample.tokens.size(), 0), own);
  });
}

CopiedPart LayerRunner::head(std::vector<FloatMatrix>& streams) const {
  return {copy_.select({Role::vocabulary}), [&](size_t sample, const Tap& tap) {
            const schema::DecoderT& decoder = *copy_.model.decoder;
            FloatMatrix& rows = streams[sample];
            const Linear linear = {
                decoder.head,
                {rows.columns, decoder.head_input_scale.data(), true, decoder.norm_epsilon}};
            tap.show({Site::linear_input,
                      {rows.values.data(), rows.columns},
                      rows.rows,
                      rows.columns,
                      0,
                      &linear});
          }};
}

CopiedPart LayerRunner::load_encoder_layer(uint32_t layer, std::span<const Tile> tiles,
                                           FloatMatrix& tokens) {
  const Config& config = context_.checkpoint.config();
  place(context_.checkpoint.map(context_.base, {0, 1}, {layer, layer + 1}),
        Recipe("int4:128", 128, {}, "fp32"));
  load_floats();
  const TileShape shape = config.encoder->tile;
  tokens = FloatMatrix(static_cast<uint32_t>(tiles.size()) * shape.tokens(), config.hidden_size);
  const auto run = [this, shape, tiles, &tokens](size_t sample, const Tap& tap) {
    loaded_->encode({tiles[sample].data(), shape.side_pixels(), shape.side_pixels()}, tap,
                    tokens[sample * shape.tokens()].data());
  };
  Groups groups = copy_.select({Role::encoder_layer, Role::connector});
  if (layer + 1 < config.encoder->layers) groups.pop_back();
  return {groups, run, Stack::encoder};
}

std::vector<FloatMatrix> embed(const Checkpoint& checkpoint, const std::vector<Sample>& samples) {
  const Config& config = checkpoint.config();
  std::vector<FloatMatrix> streams;
  for (const auto& [tokens, picture_rows] : samples) {
    FloatMatrix& stream =
        streams.emplace_back(static_cast<uint32_t>(tokens.size()), config.hidden_size);
    for (size_t at = 0; at < tokens.size(); ++at) {
      std::ranges::transform(
          read_rows(checkpoint.tensors(), embedding_name(config), tokens[at], 1).values,
          stream[at].begin(), [&](float value) { return value * config.embedding_scale; });
    }
    for (const auto& [at, row] : picture_rows) std::ranges::copy(row, stream[at].begin());
  }
  return streams;
}

}  // namespace thimble::convert
