// The chat prompts that calibration samples start from.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/calibrate/loaded_model.h"

namespace thimble::convert {

constexpr uint32_t kMostSampleTokens = 512;

// One sequence that a conversion runs the decoder on.
struct Sample {
  Tokens tokens;
  // By position: a picture's tokens, which stand in for the embeddings of the ids there.
  std::map<uint32_t, std::vector<float>> picture_rows;
};

// What the encoder made of the calibration pictures.
struct EncodedPictures {
  uint32_t tile_tokens = 0;
  FloatMatrix rows;  // One for each token of each picture.
};

// After the default system turn, for the model to write as the user.
Sample open_user_turn(const schema::ChatFormatT& chat, const LoadedModel& model);

// A user's turn and the opening of the reply.
Sample make_request(const schema::ChatFormatT& chat, std::string_view request,
                    const LoadedModel& model);

// A user's turn and the opening of the reply. Successive indices ask different questions, of one
// picture and of a few frames by turns.
Sample ask_about_pictures(const schema::ModelT& base, const EncodedPictures& pictures,
                          uint32_t index, const LoadedModel& model);

}  // namespace thimble::convert
