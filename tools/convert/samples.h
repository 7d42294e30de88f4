// The token sequences that a conversion runs the model on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/checkpoint.h"
#include "tools/convert/engine.h"
#include "tools/convert/progress.h"

namespace thimble::convert {

struct SampleShape {
  uint32_t sequences = 0;
  uint32_t tokens = 0;  // In each.
};

// BOS if the model has one, and then `count` common words in a fixed, random order.
Tokens shuffled_words(const schema::TokenizerT& tokenizer, uint32_t count);

// Pieces from all over a text file. There are fewer, and the last is shorter, if the text is short.
std::vector<Tokens> read_samples(const std::filesystem::path& file, const schema::ModelT& base,
                                 const Checkpoint& checkpoint, SampleShape shape);

// Text that the model writes: half from an open user turn, and half from a random first word.
std::vector<Tokens> write_samples(const schema::ModelT& base, const Checkpoint& checkpoint,
                                  SampleShape shape, uint32_t threads, Progress& progress);

}  // namespace thimble::convert
