// A Llama written straight from the paper, in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "tests/support/runner.h"

namespace thimble::testing {

using Vector = std::vector<double>;

// The length of the error over the length of the logits.
inline double error_of(std::span<const float> logits, std::span<const double> expected) {
  double error = 0;
  double length = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(logits[i] - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::sqrt(error / length);
}

inline double worst_token_error(const Logits& logits, const Vector& expected, size_t vocabulary) {
  double worst = 0;
  for (size_t first = 0; first < expected.size(); first += vocabulary) {
    worst = std::max(worst, error_of({&logits[first], vocabulary}, {&expected[first], vocabulary}));
  }
  return worst;
}

class NaiveLlama {
 public:
  NaiveLlama(const TinyShape& shape, TinyWeights weights)
      : shape_(shape), weights_(std::move(weights)), keys_(shape.layers), values_(shape.layers) {}

  // A row of logits for each token.
  Vector run(const Tokens& tokens) {
    Vector logits;
    for (const uint32_t token : tokens) {
      const auto row = weights_.at("model.embed_tokens.weight")[token];
      Vector x(row.begin(), row.end());
      for (uint32_t layer = 0; layer < shape_.layers; ++layer) run_layer(layer, x);
      const char* head = shape_.tied ? "model.embed_tokens" : "lm_head";
      for (const double logit : times(head, normed("model.norm", x))) logits.push_back(logit);
    }
    return logits;
  }

 private:
  void run_layer(uint32_t layer, Vector& x) {
    const std::string name = "model.layers." + std::to_string(layer) + ".";
    const size_t position = keys_[layer].size();
    Vector input = normed(name + "input_layernorm", x);
    const Vector queries = rotated(times(name + "self_attn.q_proj", input), position);
    keys_[layer].push_back(rotated(times(name + "self_attn.k_proj", input), position));
    values_[layer].push_back(times(name + "self_attn.v_proj", input));
    add(x, times(name + "self_attn.o_proj", attend(layer, queries)));

    input = normed(name + "post_attention_layernorm", x);
    const Vector gate = times(name + "mlp.gate_proj", input);
    Vector hidden = times(name + "mlp.up_proj", input);
    for (size_t i = 0; i < hidden.size(); ++i) hidden[i] *= gate[i] / (1 + std::exp(-gate[i]));
    add(x, times(name + "mlp.down_proj", hidden));
  }

  Vector attend(uint32_t layer, const Vector& queries) const {
    const size_t size = shape_.head_size;
    Vector out(queries.size());
    for (size_t head = 0; head < shape_.query_heads; ++head) {
      const double* query = &queries[head * size];
      const size_t column = head / (shape_.query_heads / shape_.kv_heads) * size;
      Vector weights;
      for (const Vector& key : keys_[layer]) {
        const double product = std::inner_product(query, query + size, &key[column], 0.0);
        weights.push_back(std::exp(product / std::sqrt(static_cast<double>(size))));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (size_t slot = 0; slot < weights.size(); ++slot) {
        for (size_t i = 0; i < size; ++i) {
          out[head * size + i] += weights[slot] / total * values_[layer][slot][column + i];
        }
      }
    }
    return out;
  }

  Vector rotated(Vector heads, size_t position) const {
    const uint32_t pairs = shape_.head_size / 2;
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      const double angle =
          static_cast<double>(position) * std::pow(kTinyRopeBase, -1.0 * pair / pairs);
      for (size_t i = pair; i < heads.size(); i += shape_.head_size) {
        const double a = heads[i];
        const double b = heads[i + pairs];
        heads[i] = a * std::cos(angle) - b * std::sin(angle);
        heads[i + pairs] = a * std::sin(angle) + b * std::cos(angle);
      }
    }
    return heads;
  }

  Vector normed(const std::string& name, Vector x) const {
    const double mean = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / shape_.hidden_size;
    const auto gain = weights_.at(name + ".weight")[0];
    for (size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / std::sqrt(mean + kTinyNormEpsilon);
    return x;
  }

  Vector times(const std::string& name, const Vector& x) const {
    const convert::FloatMatrix& matrix = weights_.at(name + ".weight");
    Vector out(matrix.rows);
    for (size_t row = 0; row < out.size(); ++row) {
      out[row] = std::inner_product(x.begin(), x.end(), matrix[row].begin(), 0.0);
    }
    return out;
  }

  static void add(Vector& x, const Vector& change) {
    for (size_t i = 0; i < x.size(); ++i) x[i] += change[i];
  }

  TinyShape shape_;
  TinyWeights weights_;
  std::vector<std::vector<Vector>> keys_;
  std::vector<std::vector<Vector>> values_;
};

}  // namespace thimble::testing
