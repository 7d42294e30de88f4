#pragma once

#include <cstdint>
#include <memory>
#include <random>

#include "format/model_generated.h"
#include "tests/support/tiny_model.h"

namespace thimble::testing {

// Gives the first KV head of every layer seeded weights, and leaves the others unfitted.
inline void add_importance(schema::ModelT& model) {
  std::mt19937 random(1);
  for (const std::unique_ptr<schema::LayerT>& layer : model.decoder->layers) {
    for (uint32_t head = 0; head < model.decoder->kv_heads; ++head)
      layer->importance.push_back(std::make_unique<schema::ImportanceT>());
    const convert::FloatMatrix weights =
        random_matrix(random, 2, model.decoder->head_size, 0, 0.3F);
    schema::ImportanceT& fit = *layer->importance.front();
    fit.key_weights.assign(weights[0].begin(), weights[0].end());
    fit.value_weights.assign(weights[1].begin(), weights[1].end());
    fit.novelty_weight = 2;
    fit.length_weight = 0.5F;
    fit.bias = -9;
  }
}

}  // namespace thimble::testing
