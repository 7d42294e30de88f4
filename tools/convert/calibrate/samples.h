// The token sequences that a conversion runs the model on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/prompts.h"

namespace thimble::convert {

struct SampleShape {
  uint32_t sequences = 0;
  uint32_t tokens = 0;  // In each.
  uint32_t picture_sequences = 0;
  uint64_t seed = 1;
  uint32_t first_word = 0;  // Of the shuffled words that open sequences.
};

// BOS if the model has one, and then `count` common words in a fixed, random order.
Tokens shuffled_words(const schema::TokenizerT& tokenizer, uint32_t count);

// Pieces from all over a text file. There are fewer, and the last is shorter, if the text is short.
std::vector<Sample> read_samples(const Context& context, const std::filesystem::path& file,
                                 SampleShape shape);

// Text that an INT8 copy of the checkpoint writes. The first `picture_sequences` answer questions
// about pictures, if the prompts fit. Of the others, half start from an open user turn and half
// from a random word.
std::vector<Sample> write_samples(const Context& context, Stage stage, SampleShape shape,
                                  const EncodedPictures& pictures = {});

}  // namespace thimble::convert
