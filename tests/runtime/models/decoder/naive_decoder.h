// Every kind of layer, written straight from format/layers.h in double precision. It reads a model
// whose matrices are all FP32.
#pragma once

#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "format/layers.h"
#include "format/model_file.h"
#include "runtime/layers/embedding.h"
#include "tests/runtime/models/decoder/naive_llama.h"

namespace thimble::testing {

class NaiveDecoder {
 public:
  explicit NaiveDecoder(const TinyModel& model)
      : file_(*ModelFile::open(model.bytes.data(), model.bytes.size())),
        decoder_(file_.decoder()),
        memories_(decoder_.layers()->size()),
        matrices_(file_.model().matrices()->size()) {
    for (uint32_t index = 0; index < matrices_.size(); ++index) {
      const Matrix matrix = file_.matrix(index);
      matrices_[index].resize(matrix.rows, std::vector<float>(matrix.columns));
      for (uint32_t row = 0; row < matrix.rows; ++row)
        add_row(matrix, row, matrices_[index][row].data());
    }
  }

  // A row of logits for each token.
  Vector run(const Tokens& tokens) {
    Vector logits;
    for (const uint32_t token : tokens) {
      const Vector embedding =
          row_of(decoder_.embedding(), token, decoder_.embedding_scale()->data());
      Vector x = embedding;
      for (uint32_t layer = 0; layer < memories_.size(); ++layer)
        run_layer(layer, token, embedding, x);
      const double cap = logit_cap(decoder_);
      for (const double logit : times(lm_head_of(decoder_), x))
        logits.push_back(cap != 0 ? cap * std::tanh(logit / cap) : logit);
      ++position_;
    }
    return logits;
  }

 private:
  struct Memory {
    std::vector<Vector> keys, values;  // For each token, as are the convolution's inputs.
    std::vector<Vector> inputs;
    std::vector<Vector> states;  // For each value head: [key channel][value channel].
  };

  void run_layer(uint32_t index, uint32_t token, const Vector& embedding, Vector& x) {
    const auto add_mixer = [&](const auto& layer) {
      add_block(x, times(layer.output, mix(layer, index, x)), layer.output_norm);
    };
    switch (mixer_of(decoder_, index)) {
      case Mixer::attention: add_mixer(attention_layer(decoder_, index)); break;
      case Mixer::short_convolution: add_mixer(short_convolution_layer(decoder_, index)); break;
      case Mixer::delta_rule: add_mixer(delta_rule_layer(decoder_, index)); break;
    }
    const FeedForwardLayer block = feed_forward_layer(decoder_, index);
    const Vector hidden = gated(block.activation, times(block.gate, x), times(block.up, x));
    add_block(x, times(block.down, hidden), block.output_norm);

    if (has_per_layer_inputs(decoder_)) {
      const PerLayerInputLayer own = per_layer_input_layer(decoder_, index);
      Vector input = row_of(own.table, token * decoder_.layers()->size() + index, own.table_scale);
      add_block(input, times(own.projection, embedding), own.projection_norm);
      add_block(x, times(own.down, gated(own.activation, times(own.gate, x), input)),
                own.output_norm);
    }
    for (double& value : x) value *= output_scale(decoder_, index);
  }

  Vector mix(const AttentionLayer& layer, uint32_t index, const Vector& x) {
    const size_t size = layer.head_size;
    const auto prepared = [&](const Vector& heads, const float* weights) {
      return rotated(weights != nullptr ? normed(heads, size, weights) : heads, layer.rope_table);
    };
    Memory& memory = memories_[layer.cache_layer];
    if (!layer.shares_kv) {
      memory.keys.push_back(prepared(times(layer.key, x), layer.key_norm));
      const Vector values = times(layer.value, x);
      memory.values.push_back(layer.value_norm ? normed(values, size) : values);
    }
    const Vector projected = times(layer.query, x);
    const Vector queries = prepared(part(projected, 0, layer.query_columns()), layer.query_norm);
    const size_t window = cache_layer(decoder_, index).window_tokens;
    const size_t first = window != 0 && position_ >= window ? position_ + 1 - window : 0;

    Vector out(queries.size());
    for (size_t head = 0; head < layer.query_heads; ++head) {
      const double* query = &queries[head * size];
      const size_t column = head / (layer.query_heads / layer.kv_heads) * size;
      double total = 0;
      for (size_t slot = first; slot <= position_; ++slot) {
        const double logit =
            std::inner_product(query, query + size, &memory.keys[slot][column], 0.0);
        const double weight = std::exp(logit * decoder_.attention_scale() / std::sqrt(size));
        total += weight;
        for (size_t i = 0; i < size; ++i)
          out[head * size + i] += weight * memory.values[slot][column + i];
      }
      for (size_t i = 0; i < size; ++i) out[head * size + i] /= total;
    }
    for (size_t i = 0; layer.gate_columns > 0 && i < out.size(); ++i)
      out[i] *= sigmoid(projected[out.size() + i * layer.gate_columns / out.size()]);
    return out;
  }

  Vector mix(const ShortConvolutionLayer& layer, uint32_t index, const Vector& x) {
    const Vector input = product(times(layer.before, x), times(layer.value, x));
    return product(times(layer.after, x), convolved(layer.convolution, index, input));
  }

  Vector mix(const DeltaRuleLayer& layer, uint32_t index, const Vector& x) {
    Vector qkv = convolved(layer.convolution, index, times(layer.qkv, x));
    for (double& value : qkv) value *= sigmoid(value);
    const Vector rates = times(layer.rates, x);
    const auto unit = [&](size_t first, double length) {
      Vector head = part(qkv, first, layer.key_size);
      const double squares = std::inner_product(head.begin(), head.end(), head.begin(), 1e-6);
      for (double& value : head) value *= length / std::sqrt(squares);
      return head;
    };
    std::vector<Vector>& states = memories_[index].states;
    states.resize(layer.value_heads, Vector(size_t{layer.key_size} * layer.value_size));

    Vector out(layer.value_columns());
    for (size_t head = 0; head < layer.value_heads; ++head) {
      const size_t column = head / (layer.value_heads / layer.key_heads) * layer.key_size;
      const Vector query = unit(column, 1 / std::sqrt(layer.key_size));
      const Vector key = unit(layer.key_columns() + column, 1);
      const double step = std::log1p(std::exp(rates[layer.value_heads + head]));
      for (double& cell : states[head]) cell *= std::exp(layer.decay_rates[head] * step);
      for (size_t j = 0; j < layer.value_size; ++j) {
        const size_t channel = head * layer.value_size + j;
        const auto cell = [&](size_t i) -> double& {
          return states[head][i * layer.value_size + j];
        };
        double error = qkv[2 * size_t{layer.key_columns()} + channel];
        for (size_t i = 0; i < layer.key_size; ++i) error -= key[i] * cell(i);
        for (size_t i = 0; i < layer.key_size; ++i) {
          cell(i) += key[i] * sigmoid(rates[head]) * error;
          out[channel] += query[i] * cell(i);
        }
      }
    }
    return gated(Activation::silu, times(layer.gate, x), normed(out, layer.value_size));
  }

  Vector convolved(const Convolution& convolution, uint32_t index, const Vector& input) {
    std::vector<Vector>& inputs = memories_[index].inputs;
    inputs.push_back(input);
    Vector out(convolution.channels);
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = convolution.bias != nullptr ? convolution.bias[i] : 0;
      for (size_t age = 0; age < convolution.taps && age <= position_; ++age) {
        out[i] += inputs[position_ - age][i] *
                  convolution.weights[(convolution.taps - 1 - age) * out.size() + i];
      }
    }
    return out;
  }

  Vector rotated(Vector heads, uint32_t table) const {
    const std::span frequencies = rope_frequencies(decoder_, table);
    const size_t pairs = frequencies.size();
    for (size_t pair = 0; pair < pairs; ++pair) {
      const double angle =
          static_cast<double>(frequencies[pair] * position_) * 0x1p-63 * std::numbers::pi;
      for (size_t i = pair; i < heads.size(); i += 2 * pairs) {
        const double a = heads[i];
        const double b = heads[i + pairs];
        heads[i] = a * std::cos(angle) - b * std::sin(angle);
        heads[i + pairs] = a * std::sin(angle) + b * std::cos(angle);
      }
    }
    return heads;
  }

  // Each run of `size` by itself.
  Vector normed(Vector x, size_t size, const float* weights = nullptr) const {
    for (double* run = x.data(); run < x.data() + x.size(); run += size) {
      const double mean = std::inner_product(run, run + size, run, 0.0) / static_cast<double>(size);
      for (size_t i = 0; i < size; ++i)
        run[i] *= (weights != nullptr ? weights[i] : 1) / std::sqrt(mean + decoder_.norm_epsilon());
    }
    return x;
  }

  Vector times(const Linear& linear, Vector x) const {
    if (linear.input.normalize) x = normed(x, x.size());
    for (size_t i = 0; i < x.size(); ++i) x[i] *= linear.input.scale[i];
    Vector out;
    for (const std::vector<float>& row : matrices_[linear.matrix]) {
      const double bias = linear.bias != nullptr ? linear.bias[out.size()] : 0;
      out.push_back(std::inner_product(x.begin(), x.end(), row.begin(), bias));
    }
    return out;
  }

  Vector row_of(uint32_t matrix, uint32_t row, const float* scale) const {
    const std::vector<float>& stored = matrices_[matrix][row];
    return product({stored.begin(), stored.end()}, {scale, scale + stored.size()});
  }

  void add_block(Vector& x, Vector result, const float* norm) const {
    if (norm != nullptr) result = normed(result, result.size(), norm);
    for (size_t i = 0; i < x.size(); ++i) x[i] += result[i];
  }

  static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

  static Vector gated(Activation activation, Vector gates, const Vector& values) {
    for (double& x : gates) {
      const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      x *= activation == Activation::silu ? sigmoid(x) : (1 + std::tanh(inner)) / 2;
    }
    return product(gates, values);
  }

  static Vector product(Vector a, const Vector& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
    return a;
  }

  static Vector part(const Vector& x, size_t first, size_t count) {
    return {x.data() + first, x.data() + first + count};
  }

  ModelFile file_;
  const schema::Decoder& decoder_;
  std::vector<Memory> memories_;
  std::vector<std::vector<std::vector<float>>> matrices_;
  size_t position_ = 0;
};

}  // namespace thimble::testing
