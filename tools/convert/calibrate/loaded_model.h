// The runtime, on a model in memory. The converter has no forward pass of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/compute/tap.h"
#include "thimble/thimble.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/families/checkpoint.h"
#include "tools/convert/write/model_buffer.h"

namespace thimble::convert {

using Tokens = std::vector<uint32_t>;

// What every step of calibrating a language model works from.
struct Context {
  const Checkpoint& checkpoint;
  const schema::ModelT& base;  // The name, the text tables and any image format.
  uint32_t threads;
  Progress& progress;
  std::function<void(ModelBuffer&)> spill_if_large;  // It may be empty.
};

// Throws unless the runtime reported success.
void check(const thimble_status& status);

class LoadedModel {
 public:
  // The model is borrowed. Each session holds `tokens`. There are fewer sessions if they would take
  // over `most_bytes`, which changes no result.
  LoadedModel(std::span<const uint8_t> model, uint32_t sessions, uint32_t tokens, uint32_t threads,
              thimble_cache_type cache_type = THIMBLE_CACHE_FP16, uint64_t most_bytes = UINT64_MAX);

  const std::vector<thimble_session*>& sessions() const { return sessions_; }

  Tokens tokenize(std::string_view text) const;

  // With no logits.
  void evaluate(thimble_session* session, std::span<const uint32_t> tokens, const Tap& tap) const;

  // Runs only the encoder, on a picture as one tile, and writes a row for each of its tokens.
  void encode(const thimble_image& image, const Tap& tap, float* rows) const;

 private:
  Bytes arena_;
  std::unique_ptr<thimble_runtime, decltype(&thimble_destroy)> runtime_{nullptr, thimble_destroy};
  std::vector<thimble_session*> sessions_;
};

}  // namespace thimble::convert
