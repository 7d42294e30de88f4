// What the cache needs to know about a layer: which heads look far back, and whether its keys
// survive INT8.
#pragma once

#include <cstdint>

#include "format/model_generated.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/calibrate/loaded_model.h"

namespace thimble::convert {

// Attention counts as far if it lands on the token's earlier copy, the one before that, or the
// three after.
constexpr uint32_t kSlotsBeforeCopy = 1;
constexpr uint32_t kSlotsAfterCopy = 3;

// A head that never looks far still gets a small archive.
constexpr float kLeastRetrievalScore = 0.02F;

// Shuffled words, and then the first half of them again. Only a head that looks a whole period back
// can predict the repeat.
struct Probe {
  Tokens tokens;
  uint32_t period = 0;
};

Probe make_probe(const schema::TokenizerT& tokenizer, uint32_t context_tokens);

struct ProbedHeads {
  uint32_t query_heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float attention_scale = 1;
  bool shares_kv = false;  // The keys are an earlier layer's, whose findings these add to.
};

// Sets retrieval_scores, key_error and fp16_keys from the probe's queries and keys, taken after
// RoPE.
void measure_attention(const ProbedHeads& config, uint32_t period, const FloatMatrix& queries,
                       const FloatMatrix& keys, uint32_t threads, schema::LayerT& layer);

}  // namespace thimble::convert
