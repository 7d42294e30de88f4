#include "tools/convert/calibrate/repetition.h"

#include <algorithm>
#include <cmath>

#include "format/layers.h"
#include "kernels/rotation.h"
#include "runtime/state/kv/shape.h"
#include "tools/convert/calibrate/attention_probe.h"
#include "tools/convert/calibrate/layerwise.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kBothReadings = 2 * kPassageTokens;

// Some heads fetch only from further back than a passage is long.
constexpr uint32_t kFarTokens = 2048;

// The smallest rings hold this many tokens, on average.
constexpr uint32_t kRingTokens = 48;

// A mean over queries needs only some of them.
constexpr uint32_t kQueryStride = 2;

// A row for each token, and each of `heads` heads from the first.
FloatMatrix rows_of_heads(const FloatMatrix& all, uint32_t first_head, uint32_t heads,
                          uint32_t head_size) {
  FloatMatrix rows(all.rows * heads, head_size);
  for (size_t token = 0; token < all.rows; ++token) {
    std::copy_n(&all[token][size_t{first_head} * head_size], heads * head_size,
                rows[token * heads].data());
  }
  return rows;
}

// How much further back the first reading can be moved, and still be in view.
uint32_t far_tokens_of(const schema::Decoder& decoder, uint32_t layer) {
  const uint32_t window = cache_layer(decoder, layer).window_tokens;
  const uint32_t view = window != 0 ? window : decoder.context_tokens();
  return std::min(kFarTokens, view - std::min(view, kBothReadings));
}

}  // namespace

std::vector<Projections> read_twice(const LoadedModel& model, const Tokens& passage,
                                    uint32_t layers) {
  std::vector<Projections> seen(layers);
  const auto visit = [&](const TappedRows& shown) {
    if (shown.site == Site::queries) append_rows(shown, kBothReadings, seen[shown.layer].queries);
    if (shown.site == Site::keys) append_rows(shown, kBothReadings, seen[shown.layer].keys);
    if (shown.site == Site::values) append_rows(shown, kBothReadings, seen[shown.layer].values);
  };
  thimble_session* session = model.sessions().front();
  thimble_session_reset(session);
  for (int reading = 0; reading < 2; ++reading)
    with_tap(visit, [&](const Tap& tap) { model.evaluate(session, passage, tap); });
  return seen;
}

Repetition::Repetition(const schema::Decoder& decoder, uint32_t layer, const Projections& seen,
                       uint32_t kv_head)
    : frequencies_(rope_frequencies(decoder, cache_layer(decoder, layer).rope_table)),
      group_(decoder.query_heads() / cache_layer(decoder, layer).kv_heads),
      far_tokens_(far_tokens_of(decoder, layer)),
      logit_scale_(kernels::kLog2E * decoder.attention_scale()),
      lengths_(kBothReadings) {
  const uint32_t size = cache_layer(decoder, layer).head_size;
  logit_scale_ /= std::sqrt(static_cast<float>(size));
  queries_ = rows_of_heads(seen.queries, kv_head * group_, group_, size);
  keys_ = rows_of_heads(seen.keys, kv_head, 1, size);
  values_ = rows_of_heads(seen.values, kv_head, 1, size);

  float total = 1e-20F;
  for (uint32_t token = kv::kSinkSlots; token < kBothReadings; ++token) {
    total += lengths_[token] =
        std::sqrt(fastest_kernels().dot(values_[token].data(), values_[token].data(), size));
  }
  for (float& length : lengths_) length *= (kBothReadings - kv::kSinkSlots) / total;
}

template <class Visit>
void Repetition::attend(const FloatMatrix& keys, uint32_t first, uint32_t end, uint32_t stride,
                        const Visit& visit) const {
  const kernels::KernelSet& kernels = fastest_kernels();
  FloatMatrix queries(divide_up(end - first, stride) * group_, queries_.columns);
  const auto token_of = [&](uint32_t row) { return first + row / group_ * stride; };
  for (uint32_t row = 0; row < queries.rows; ++row)
    std::ranges::copy(queries_[token_of(row) * group_ + row % group_], queries[row].begin());

  FloatMatrix logits = multiply(queries, keys, 1);
  for (uint32_t row = 0; row < queries.rows; ++row) {
    float* weights = logits[row].data();
    const uint32_t count = token_of(row) + 1;
    const float total =
        kernels.exponentiate(weights, count, kernels.maximum(weights, count), logit_scale_);
    kernels.rescale(weights, count, 1 / total, lengths_.data());
    visit(token_of(row), weights);
  }
}

FloatMatrix Repetition::far_keys() const {
  std::vector<float> rotation(keys_.columns);
  kernels::make_rotation(frequencies_, 0 - uint64_t{far_tokens_}, rotation.data());
  FloatMatrix keys = keys_;
  for (uint32_t token = 0; token < kPassageTokens; ++token)
    fastest_kernels().rotate(keys[token].data(), rotation.data(), keys.columns / 2);
  return keys;
}

Reach Repetition::reach() const {
  const auto on_copy = [&](const FloatMatrix& keys) {
    float sum = 0;
    attend(keys, kPassageTokens + kOpeningTokens, kBothReadings, kQueryStride,
           [&](uint32_t token, const float* weights) {
             const uint32_t copy = token - kPassageTokens;
             for (uint32_t slot = copy - kSlotsBeforeCopy; slot <= copy + kSlotsAfterCopy; ++slot)
               sum += weights[slot];
           });
    return sum * kQueryStride / (kPassageTokens - kOpeningTokens);
  };
  constexpr uint32_t kHalf = kPassageTokens / 2;
  float diffuse = 0;
  attend(keys_, kHalf, kPassageTokens, kQueryStride, [&](uint32_t token, const float* weights) {
    for (uint32_t slot = 0; slot + kRingTokens < token; ++slot) diffuse += weights[slot];
  });
  return {on_copy(keys_), on_copy(far_keys()),
          diffuse * kQueryStride / static_cast<float>(kHalf * group_)};
}

std::vector<float> Repetition::contributions() const {
  std::vector<float> most(kPassageTokens);
  const auto raise = [&](uint32_t token, const float* weights) {
    // The end of the first reading is not yet a memory when the second begins.
    const uint32_t end = std::min(kPassageTokens, token - kRingTokens);
    for (uint32_t slot = 0; slot < end; ++slot) most[slot] = std::max(most[slot], weights[slot]);
  };
  attend(keys_, kPassageTokens, kBothReadings, 1, raise);
  attend(far_keys(), kPassageTokens, kBothReadings, 1, raise);
  return most;
}

std::vector<float> Repetition::key_before_rope(uint32_t token) const {
  std::vector<float> rotation(keys_.columns);
  kernels::make_rotation(frequencies_, 0 - uint64_t{token}, rotation.data());
  std::vector<float> key(keys_[token].begin(), keys_[token].end());
  fastest_kernels().rotate(key.data(), rotation.data(), keys_.columns / 2);
  return key;
}

}  // namespace thimble::convert
