#include "tools/convert/families/encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

// A dead channel of the queries or the keys must not get a scale without bound.
constexpr double kLargestBalance = 16;
constexpr double kSmallestSquare = 1e-30;

void centre(std::span<float> values) {
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  const auto mean = static_cast<float>(sum / static_cast<double>(values.size()));
  for (float& value : values) value -= mean;
}

// Makes every output's mean over its channels zero. A layer norm would drop that mean anyway.
void centre_outputs(FloatLinear& linear) {
  centre_columns(linear.weights);
  centre(linear.bias);
}

// Rounding costs a logit an error in proportion to its query's length times its key's. Giving each
// channel the same mean square on both sides makes that product least, and changes no logit.
void balance(FloatLinear& query, FloatLinear& key, const InputStatistics& input) {
  const std::vector<double> query_variances = input.output_variances(query.weights);
  const std::vector<double> key_variances = input.output_variances(key.weights);
  for (uint32_t channel = 0; channel < key.weights.rows; ++channel) {
    const double mean = query.bias[channel];
    const double ratio = (key_variances[channel] + kSmallestSquare) /
                         (query_variances[channel] + mean * mean + kSmallestSquare);
    const auto scale = static_cast<float>(
        std::clamp(std::sqrt(std::sqrt(ratio)), 1 / kLargestBalance, kLargestBalance));
    for (float& weight : query.weights[channel]) weight *= scale;
    for (float& weight : key.weights[channel]) weight /= scale;
    query.bias[channel] *= scale;
  }
}

class EncoderMapper {
 public:
  EncoderMapper(const EncoderConfig& config, TensorMapper& mapper)
      : config_(config), hidden_(config.hidden_size), mapper_(mapper) {}

  void embeddings(const std::string& root, const Processing& processing, schema::EncoderT& out) {
    const TileShape& tile = config_.tile;
    mapper_.role = Role::encoder_embedding;
    input(out.pixels, tile.patch_bytes()).rearrange = [](FloatLinear& patch) {
      patch.interleave_channels(kPixelBytes);
      centre_outputs(patch);
    };
    out.pixels->scale = repeated(processing.scale, tile.patch_bytes());
    out.pixels->offset = repeated(processing.offset, tile.patch_bytes());
    linear(out.patch, root + "patch_embedding",
           {hidden_, kPixelBytes, tile.patch_side, tile.patch_side});

    mapper_.add_group(hidden_, nullptr).rearrange = [](FloatLinear& positions) {
      for (uint32_t row = 0; row < positions.weights.rows; ++row) centre(positions.weights[row]);
    };
    mapper_.add_matrix(root + "position_embedding", {tile.patches(), hidden_}, out.positions);
  }

  void layer(const std::string& root, schema::EncoderLayerT& out) {
    mapper_.role = Role::encoder_layer;
    LinearGroup& attention = input(out.attention, hidden_);
    // The runtime may round keys and values too. With a centred input their biases are their means,
    // and both can go: softmax ignores the one, and hands the other on unchanged.
    attention.needs_hessian = true;
    attention.after_centring = [&out](std::span<FloatLinear> qkv, const InputStatistics& input) {
      std::ranges::fill(qkv[1].bias, 0.0F);
      out.attended->offset = std::exchange(qkv[2].bias, qkv[1].bias);
      balance(qkv[0], qkv[1], input);
    };
    mapper_.add_layer_norm(root + "layer_norm1", hidden_);
    linear(out.query, root + "self_attn.q_proj", {hidden_, hidden_});
    linear(out.key, root + "self_attn.k_proj", {hidden_, hidden_});
    linear(out.value, root + "self_attn.v_proj", {hidden_, hidden_});
    input(out.attended, hidden_).rearrange = centre_outputs;
    linear(out.output, root + "self_attn.out_proj", {hidden_, hidden_});

    input(out.feed_forward, hidden_);
    mapper_.add_layer_norm(root + "layer_norm2", hidden_);
    linear(out.up, root + "mlp.fc1", {config_.intermediate_size, hidden_});
    input(out.hidden, config_.intermediate_size).rearrange = centre_outputs;
    linear(out.down, root + "mlp.fc2", {hidden_, config_.intermediate_size});
  }

  void connector(const std::string& norm, uint32_t rows, schema::EncoderT& out) {
    mapper_.role = Role::connector;
    const uint32_t columns = config_.tile.token_patches() * hidden_;
    input(out.merged, columns);
    mapper_.add_layer_norm(norm, hidden_);
    linear(out.connector, "model.connector.modality_projection.proj", {rows, columns},
           /*has_bias=*/false);
  }

 private:
  LinearGroup& input(std::unique_ptr<schema::InputScaleT>& field, uint32_t columns) {
    schema::InputScaleT& table = make_table(field);
    return mapper_.add_group(columns, &table.scale, &table.offset);
  }

  void linear(std::unique_ptr<schema::LinearT>& field, const std::string& name, const Shape& shape,
              bool has_bias = true) {
    schema::LinearT& table = make_table(field);
    mapper_.add_matrix(name, shape, table.matrix, &table.bias, has_bias);
  }

  const EncoderConfig& config_;
  uint32_t hidden_;
  TensorMapper& mapper_;
};

}  // namespace

void map_encoder(const Config& config, const Processing& processing, LayerRange layers,
                 TensorMapper& mapper) {
  const EncoderConfig& sizes = *config.encoder;
  schema::EncoderT& out = make_table(mapper.map.model.vision->encoder);
  out.hidden_size = sizes.hidden_size;
  out.intermediate_size = sizes.intermediate_size;
  out.heads = sizes.heads;
  out.norm_epsilon = sizes.norm_epsilon;
  out.patch_pixels = sizes.tile.patch_side;
  out.tile_patches = sizes.tile.side_patches;
  out.token_patches = sizes.tile.token_side;
  out.margin_pixels = sizes.tile.margin_pixels;

  const std::string root = "model.vision_model.";
  EncoderMapper encoder(sizes, mapper);
  encoder.embeddings(root + "embeddings.", processing, out);
  for (mapper.layer = layers.first; mapper.layer < layers.end; ++mapper.layer) {
    encoder.layer(fmt::format("{}encoder.layers.{}.", root, mapper.layer),
                  make_table(out.layers.emplace_back()));
  }
  encoder.connector(root + "post_layernorm", config.hidden_size, out);
}

}  // namespace thimble::convert
