#include "tools/convert/calibrate/attention_probe.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/parallel.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kMostPeriodTokens = 512;
constexpr uint32_t kFewestPeriodTokens = 24;

// Every head attends to the first tokens, so the queries whose copies are there do not count.
constexpr uint32_t kSkippedQueries = 4 + kSlotsBeforeCopy;

constexpr float kLargestKeyErrorNats = 0.02F;

// One head's vectors as the cache sees them: padded, and after the Hadamard transform.
FloatMatrix head_rows(const kernels::KernelSet& kernels, const FloatMatrix& all, uint32_t head,
                      uint32_t head_size) {
  FloatMatrix rows(all.rows, round_up(head_size, 16));
  for (uint32_t token = 0; token < all.rows; ++token) {
    std::copy_n(&all[token][size_t{head} * head_size], head_size, rows[token].data());
    kernels.hadamard(rows[token].data(), rows.columns);
  }
  return rows;
}

FloatMatrix rounded_keys(const kernels::KernelSet& kernels, FloatMatrix keys) {
  kernels::Page page = {};
  page.key_precision = kernels::Precision::int8;
  Bytes chunk(size_t{keys.columns} * kernels::kChunkBytesPerChannel);
  const kernels::PageMemory memory = {&page, chunk.data(), keys.columns};
  for (uint32_t token = 0; token < keys.rows; ++token) {
    kernels.write_key(memory, page, 0, keys[token].data());
    kernels.read_key(memory, page, 0, keys[token].data());
  }
  return keys;
}

// Scales the query in place, so that its products are logits in base 2.
std::vector<float> rounded_query(const kernels::KernelSet& kernels, std::span<float> query,
                                 const ProbedHeads& config) {
  AlignedVector<int8_t> codes(query.size());
  kernels::QueryHeader header = {};
  kernels.prepare_query(
      {1, query.data(), codes.data(), &header}, 0, static_cast<uint32_t>(query.size()),
      kernels::kLog2E / std::sqrt(static_cast<float>(config.head_size)) * config.attention_scale);
  std::vector<float> rounded(codes.begin(), codes.end());
  for (float& value : rounded) value *= header.scale;
  return rounded;
}

// One query's attention to the first `count` keys.
struct Attention {
  std::vector<float> logits;  // In base 2, less the largest.
  std::vector<float> weights;
  float total = 0;

  Attention(const kernels::KernelSet& kernels, std::span<const float> query,
            const FloatMatrix& keys, uint32_t count)
      : logits(count) {
    for (uint32_t slot = 0; slot < count; ++slot) {
      logits[slot] = kernels.dot(query.data(), keys[slot].data(), keys.columns);
    }
    if (!kernels.all_finite(logits.data(), count)) {
      fail("the model's attention overflows; the checkpoint is damaged");
    }
    const float largest = kernels.maximum(logits.data(), count);
    for (float& logit : logits) logit -= largest;
    weights = logits;
    total = kernels.exponentiate(weights.data(), count, 0, 1);
  }

  double share(uint32_t slot) const { return double{weights[slot]} / total; }

  double divergence_to(const Attention& other) const {
    double bits = 0;
    for (uint32_t slot = 0; slot < logits.size(); ++slot) {
      bits += share(slot) * (logits[slot] - other.logits[slot]);
    }
    return bits * std::numbers::ln2 + std::log(double{other.total} / total);
  }
};

// Means over the queries of the repeat.
struct Findings {
  double far_attention = 0;
  double key_error = 0;
};

Findings measure_head(const ProbedHeads& config, uint32_t period, const FloatMatrix& all_queries,
                      const FloatMatrix& all_keys, uint32_t head) {
  const kernels::KernelSet& kernels = fastest_kernels();
  const uint32_t kv_head = head / (config.query_heads / config.kv_heads);
  FloatMatrix queries = head_rows(kernels, all_queries, head, config.head_size);
  const FloatMatrix keys = head_rows(kernels, all_keys, kv_head, config.head_size);
  const FloatMatrix int8_keys = rounded_keys(kernels, keys);

  Findings findings;
  const uint32_t first = period + kSkippedQueries;
  const double count = queries.rows - first;
  for (uint32_t token = first; token < queries.rows; ++token) {
    const std::vector<float> int8_query = rounded_query(kernels, queries[token], config);
    const Attention exact(kernels, queries[token], keys, token + 1);
    findings.key_error += exact.divergence_to({kernels, int8_query, int8_keys, token + 1}) / count;
    const uint32_t copy = token - period;
    for (uint32_t slot = copy - kSlotsBeforeCopy; slot <= copy + kSlotsAfterCopy; ++slot) {
      findings.far_attention += exact.share(slot) / count;
    }
  }
  return findings;
}

}  // namespace

Probe make_probe(const schema::TokenizerT& tokenizer, uint32_t context_tokens) {
  const uint32_t period =
      std::clamp(context_tokens / 3 * 2, kFewestPeriodTokens, kMostPeriodTokens);
  Tokens tokens = shuffled_words(tokenizer, period);
  tokens.resize(period + period / 2);
  std::copy_n(tokens.begin(), period / 2, tokens.begin() + period);
  return {tokens, period};
}

void measure_attention(const ProbedHeads& config, uint32_t period, const FloatMatrix& queries,
                       const FloatMatrix& keys, uint32_t threads, schema::LayerT& layer) {
  std::vector<Findings> heads(config.query_heads);
  parallel_for(threads, config.query_heads, [&](uint32_t head) {
    heads[head] = measure_head(config, period, queries, keys, head);
  });

  const uint32_t group = config.query_heads / config.kv_heads;
  double key_error = 0;
  if (!config.shares_kv) layer.retrieval_scores.assign(config.kv_heads, kLeastRetrievalScore);
  for (uint32_t head = 0; head < config.query_heads; ++head) {
    layer.retrieval_scores[head / group] += static_cast<float>(heads[head].far_attention);
    key_error += heads[head].key_error / config.query_heads;
  }
  if (config.shares_kv) key_error = std::max<double>(key_error, layer.key_error);
  // Whole millionths hide the last bit of each libm's log.
  layer.key_error = static_cast<float>(std::round(std::max(0.0, key_error) * 1e6) / 1e6);
  layer.fp16_keys = layer.key_error > kLargestKeyErrorNats;
}

}  // namespace thimble::convert
