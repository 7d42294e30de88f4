// The tensors of a decoder, as arrange.h leaves them. The names are those of transformers' Llama,
// and follow its pattern for the parts that Llama lacks.
#pragma once

#include <cstdint>
#include <string>

#include "tools/convert/families/config.h"
#include "tools/convert/families/tensor_map.h"

namespace thimble::convert {

constexpr const char* kPerLayerEmbeddingName = "model.embed_tokens_per_layer.weight";

std::string embedding_name(const Config& config);
std::string layer_root(const Config& config, uint32_t index);

// The model has these layers, and before them any whose keys and values they share.
void map_decoder(const Config& config, LayerRange layers, TensorMapper& mapper);

}  // namespace thimble::convert
