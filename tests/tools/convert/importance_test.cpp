#include "tools/convert/calibrate/importance.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "format/header.h"
#include "runtime/state/kv/importance.h"
#include "tests/tools/convert/tiny_folder.h"
#include "tools/convert/calibrate/repetition.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr testing::TinyShape kLearner = {.layers = 1, .context_tokens = 1024};

std::vector<Sample> random_samples(uint32_t count, uint32_t tokens) {
  std::mt19937 random(1);
  std::vector<Sample> samples(count);
  for (Sample& sample : samples) {
    while (sample.tokens.size() < tokens)
      sample.tokens.push_back(static_cast<uint32_t>(random() % kLearner.vocabulary));
  }
  return samples;
}

const schema::Decoder& decoder_in(ModelBuilder& builder) {
  return *schema::GetModel(&builder.seal()[sizeof(ModelHeader)])->decoder();
}

TEST_CASE("a repetition shows which head fetches the first reading, and which of its slots") {
  ModelBuilder builder = TinyFolder(kLearner).convert();
  std::ranges::fill(builder.model.decoder->rope_frequencies, 0);
  const uint32_t size = kLearner.head_size;
  const uint32_t tokens = 2 * kPassageTokens;
  std::mt19937 random(1);
  Projections seen = {FloatMatrix(tokens, 4 * size),
                      testing::random_matrix(random, tokens, 2 * size, 0, 2),
                      FloatMatrix(tokens, 2 * size)};
  std::ranges::fill(seen.values.values, 1.0F);
  // The first KV head's queries fetch every fourth token's earlier copy. The rest stay at home.
  for (uint32_t token = 0; token < tokens; ++token) {
    for (size_t head = 0; head < 4; ++head) {
      const bool fetches = head < 2 && token >= kPassageTokens && token % 4 == 0;
      std::copy_n(&seen.keys[fetches ? token - kPassageTokens : token][head / 2 * size], size,
                  &seen.queries[token][head * size]);
    }
  }
  const schema::Decoder& decoder = decoder_in(builder);
  const Repetition fetching(decoder, 0, seen, 0);
  const Reach local = Repetition(decoder, 0, seen, 1).reach();
  CHECK(fetching.reach().near_copy > 0.4F);
  CHECK(fetching.reach().far_copy == doctest::Approx(fetching.reach().near_copy));
  CHECK(local.near_copy + local.far_copy + local.diffuse < 0.02F);
  const std::vector<float> contributions = fetching.contributions();
  CHECK(contributions[100] > 0.9F);
  CHECK(contributions[101] < 0.1F);
}

TEST_CASE("importance is fitted within its reserve, the same on any threads, and has its spread") {
  const TinyFolder folder(kLearner);
  const auto fitted = [&](uint32_t threads, uint32_t samples) {
    ModelBuilder builder = folder.convert(Recipe("int8"));
    builder.model.decoder->layers[0]->retrieval_scores = {2, 0.02F};
    reserve_importance(builder.model);
    const size_t reserved_bytes = builder.seal().size();
    fit_importance(random_samples(samples, kPassageTokens / 2), threads, builder);
    CHECK(builder.seal().size() <= reserved_bytes);
    return builder;
  };
  CHECK(fitted(1, 20).model.decoder->layers[0]->importance.empty());
  ModelBuilder builder = fitted(1, 21);
  CHECK(fitted(3, 21).whole_file() == builder.whole_file());

  // On another passage, through the runtime's own arithmetic.
  const Tokens passage = random_samples(12, kPassageTokens).back().tokens;
  const std::vector<Projections> seen =
      read_twice(LoadedModel(builder.seal(), 1, 512, 1), passage, 1);
  const schema::Decoder& decoder = decoder_in(builder);
  const schema::Importance* fit = importance_of(*decoder.layers()->Get(0), 0);
  REQUIRE(fit != nullptr);
  const Repetition repetition(decoder, 0, seen[0], 0);
  const std::vector<float> contributions = repetition.contributions();
  std::vector<float> mean_key(kLearner.head_size);
  std::vector<std::pair<float, float>> slots;
  for (uint32_t token = 0; token < kPassageTokens; ++token) {
    const std::vector<float> key = repetition.key_before_rope(token);
    const float novelty = kv::measure_novelty(fastest_kernels(), key.data(), mean_key, token);
    const float root = kv::importance_root(fastest_kernels(), *fit, key.data(),
                                           repetition.value(token).data(), novelty);
    if (token >= kOpeningTokens) slots.emplace_back(16 * std::log2(root), contributions[token]);
  }
  std::ranges::sort(slots);
  const size_t sixth = slots.size() / 6;
  CHECK(std::abs(slots[3 * sixth].first - std::log2(0.0015)) < 1);
  CHECK(std::abs(slots[5 * sixth].first - slots[sixth].first - 4.4) < 1.5);
  float higher_less_lower = 0;
  for (size_t i = 0; i < slots.size(); ++i)
    higher_less_lower += i < slots.size() / 2 ? -slots[i].second : slots[i].second;
  CHECK(higher_less_lower > 0);
}

TEST_CASE("a calibrated conversion learns importance, and no other does") {
  const TinyFolder folder(kLearner);
  CHECK(folder.convert(Recipe(), 4096).model.decoder->layers[0]->importance.size() == 2);
  CHECK(folder.convert(Recipe()).model.decoder->layers[0]->importance.empty());
}

}  // namespace
}  // namespace thimble::convert
