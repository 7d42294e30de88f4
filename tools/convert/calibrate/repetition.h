// One KV head's attention while the model reads a passage, and then reads it again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/model_generated.h"
#include "tools/convert/base/buffers.h"
#include "tools/convert/calibrate/loaded_model.h"

namespace thimble::convert {

constexpr uint32_t kPassageTokens = 256;

// A passage's first tokens are sinks, or a system prompt that other passages have too.
constexpr uint32_t kOpeningTokens = 32;

// Of one layer, with a row for each token of both readings. Queries and keys come after RoPE.
struct Projections {
  FloatMatrix queries, keys, values;
};

// By layer. Those with no keys of their own have no rows of keys.
std::vector<Projections> read_twice(const LoadedModel& model, const Tokens& passage,
                                    uint32_t layers);

// Shares of a query's attention, in which each slot counts by the length of its value.
struct Reach {
  float near_copy = 0;  // On its token's first reading, summed over the query heads.
  float far_copy = 0;   // The same, were the first reading thousands of tokens back.
  float diffuse = 0;    // During the first reading, on what has left the rings.
};

class Repetition {
 public:
  Repetition(const schema::Decoder& decoder, uint32_t layer, const Projections& seen,
             uint32_t kv_head);

  Reach reach() const;

  // For each token of the first reading: the most attention that the second gives it, at either
  // distance, times the length of its value.
  std::vector<float> contributions() const;

  std::vector<float> key_before_rope(uint32_t token) const;
  std::span<const float> value(uint32_t token) const { return values_[token]; }

 private:
  // Calls visit(token, weights) for every `stride`th token, and each of its query heads.
  template <class Visit>
  void attend(const FloatMatrix& keys, uint32_t first, uint32_t end, uint32_t stride,
              const Visit& visit) const;
  FloatMatrix far_keys() const;

  std::span<const uint64_t> frequencies_;
  uint32_t group_;
  uint32_t far_tokens_;
  float logit_scale_;
  FloatMatrix queries_;  // A row for each token and query head.
  FloatMatrix keys_;
  FloatMatrix values_;
  std::vector<float> lengths_;  // Of the values, over their mean.
};

}  // namespace thimble::convert
