// The token sequences that a conversion runs the model on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/calibrate/loaded_model.h"
#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/calibrate/survey.h"

namespace thimble::convert {

struct SampleShape {
  uint32_t sequences = 0;
  uint32_t tokens = 0;  // In each, beside any prompt with pictures.
  uint32_t picture_sequences = 0;
};

// BOS if the model has one, and then `count` common words in a fixed, random order.
Tokens shuffled_words(const schema::TokenizerT& tokenizer, uint32_t count);

// As near to `wanted` as the model's context allows.
uint32_t sample_tokens(const Context& context, uint32_t wanted);

// Pieces from all over a text. There are fewer, and the last is shorter, if the text is short.
std::vector<Sample> cut_samples(const Context& context, std::string_view text, SampleShape shape);
std::vector<Sample> read_samples(const Context& context, const std::filesystem::path& file,
                                 SampleShape shape);

// Text that an INT8 copy of the checkpoint writes. The first `picture_sequences` answer questions
// about pictures. A sequence whose prompt does not fit starts from a random word.
std::vector<Sample> write_samples(const Context& context, const Survey& survey, SampleShape shape,
                                  const EncodedPictures& pictures = {});

}  // namespace thimble::convert
