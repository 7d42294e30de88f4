// Phi-3, Phi-3.5 and Phi-4-mini: Mistral, with fused matrices, partial RoPE and LongRoPE.
#pragma once

#include "tools/convert/families/llama.h"

namespace thimble::convert {

inline Family phi3() {
  const auto configure = [](const JsonConfig& root, Config& config) {
    config.partial_rope = true;
    read_windows_from(0, root, config);
  };
  return {.model_type = "phi3",
          .defaults = R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                          "original_max_position_embeddings": 4096})",
          .configure = configure,
          .gguf = {.architecture = "phi3",
                   .settings = {{"rope.scaling.original_context_length",
                                 "original_max_position_embeddings"}},
                   .tensor_names = {{"ffn_up", "mlp.gate_up_proj"}}}};
}

}  // namespace thimble::convert
