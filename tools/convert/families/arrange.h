// Brings a checkpoint's tensors into the one form that decoder.cpp maps: fused matrices are split,
// GGUF's reorderings are undone, and whatever the runtime need not know of is folded in.
#pragma once

#include "tools/convert/families/config.h"

namespace thimble::convert {

// Of a Hugging Face folder: keeps only the text model's tensors, under "model.", and gives them the
// names of Llama's.
void name_text_tensors(const Config& config, Tensors& tensors);

void arrange_tensors(const Config& config, Tensors& tensors);

}  // namespace thimble::convert
