#include "runtime/sampling/sampler.h"

#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "format/text_tables.h"
#include "tests/support/text_model.h"

namespace thimble::testing {
namespace {

using namespace sampling;

static_assert(sizeof(Sampler) <= 256 && std::is_trivially_destructible_v<Sampler>);

using Logits = std::vector<float>;

constexpr float kLargest = std::numeric_limits<float>::max();

Logits random_logits(size_t count, float spread) {
  std::mt19937 random(11);
  std::normal_distribution<float> normal(0, spread);
  Logits logits(count);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

Tokens draw(const Logits& logits, const thimble_sampling& settings, size_t count,
            const Tokens& history = {},
            const kernels::KernelSet& kernels = *kernels::supported_set(0)) {
  InArena<Sampler> sampler;
  InArena<RecentTokens> recent;
  for (const uint32_t token : history) recent->push(token);
  REQUIRE(sampler->start(settings, 1).ok());
  Tokens tokens(count);
  for (uint32_t& token : tokens) {
    Logits row = logits;
    token = sampler->pick(row, *recent, kernels);
  }
  return tokens;
}

std::set<uint32_t> outcomes(const Logits& logits, const thimble_sampling& settings) {
  const Tokens tokens = draw(logits, settings, 200);
  return {tokens.begin(), tokens.end()};
}

Tokens by_falling_logit(const Logits& logits) {
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t token) { return std::pair(-logits[token], token); });
  return order;
}

// The probabilities of the tokens that may be picked, highest first, by sorting.
std::vector<double> naive_distribution(const Logits& logits, const thimble_sampling& settings) {
  const Tokens order = by_falling_logit(logits);
  std::vector<double> weights;
  for (const uint32_t token : order) {
    if (settings.top_k != 0 && logits[token] < logits[order[settings.top_k - 1]]) break;
    weights.push_back(std::exp(double{logits[token] - logits[order[0]]} / settings.temperature));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double kept_weight = 0;
  size_t kept = 0;
  while (kept < weights.size() && weights[kept] >= settings.min_p &&
         (settings.top_p == 0 || kept_weight < settings.top_p * total)) {
    kept_weight += weights[kept++];
  }
  weights.resize(kept);
  for (double& weight : weights) weight /= kept_weight;
  return weights;
}

void check_distribution(const Logits& logits, const thimble_sampling& settings) {
  constexpr size_t kDraws = 4000;
  std::vector<uint32_t> counts(logits.size());
  for (const uint32_t token : draw(logits, settings, kDraws)) ++counts[token];

  const Tokens order = by_falling_logit(logits);
  const std::vector<double> expected = naive_distribution(logits, settings);
  size_t seen = 0;
  double probability = 0;
  double largest_gap = 0;
  for (size_t rank = 0; rank < expected.size(); ++rank) {
    seen += counts[order[rank]];
    probability += expected[rank];
    largest_gap = std::max(largest_gap, std::abs(static_cast<double>(seen) / kDraws - probability));
  }
  CHECK(seen == kDraws);
  CHECK(largest_gap < 2 / std::sqrt(kDraws));  // Kolmogorov-Smirnov, at a level under 0.001.
  if (expected.back() * kDraws > 10) CHECK(counts[order[expected.size() - 1]] > 0);
}

TEST_CASE("picks follow the distribution that sorting gives") {
  const std::vector<thimble_sampling> cases = {
      {.temperature = 1},
      {.temperature = 0.4F},
      {.temperature = 2, .top_k = 7},
      {.temperature = 5, .top_k = 600},
      {.temperature = 1, .top_p = 0.5F},
      {.temperature = 4, .top_p = 0.9F},
      {.temperature = 1.5F, .min_p = 0.1F},
      {.temperature = 3, .top_k = 40, .top_p = 0.6F},
      {.temperature = 2, .top_k = 100, .top_p = 0.8F, .min_p = 0.15F}};
  for (size_t index = 0; index < cases.size(); ++index) {
    CAPTURE(index);
    check_distribution(random_logits(1001, 2), cases[index]);
  }
}

class EveryNth final : public TokenFilter {
 public:
  explicit EveryNth(uint32_t stride) : stride_(stride) {}
  void restart() override {}
  bool take(uint32_t /*token*/) override { return false; }
  sampling::Forecast forecast(std::span<const uint32_t> /*tokens*/,
                              tokenizer::Tokenizer& /*tokenizer*/) override {
    return {};
  }
  uint32_t mask(std::span<float> logits) override {
    for (uint32_t token = 0; token < logits.size(); ++token) {
      if ((token + 1) % stride_ != 0) logits[token] = kMaskedLogit;
    }
    return static_cast<uint32_t>(logits.size() / stride_);
  }

 private:
  uint32_t stride_;
};

TEST_CASE("the settings apply to the tokens that a filter leaves, as if there were no others") {
  const Logits logits = random_logits(5000, 2);
  for (const uint32_t stride : {3, 170, 2600, 6000}) {
    Logits left;
    for (size_t token = stride - 1; token < logits.size(); token += stride)
      left.push_back(logits[token]);
    for (const thimble_sampling& settings : std::vector<thimble_sampling>{
             {}, {.temperature = 1000, .top_k = 5}, {.temperature = 1, .min_p = 0.5F}}) {
      InArena<Sampler> sampler;
      InArena<RecentTokens> recent;
      REQUIRE(sampler->start(settings, 1).ok());
      EveryNth filter(stride);
      std::set<uint32_t> picked;
      for (int i = 0; i < 200; ++i) {
        Logits row = logits;
        picked.insert(sampler->pick(row, *recent, *kernels::supported_set(0), &filter));
      }
      std::set<uint32_t> expected = {kNoToken};
      if (!left.empty()) {
        expected.clear();
        for (const uint32_t index : outcomes(left, settings))
          expected.insert((index + 1) * stride - 1);
      }
      CHECK(picked == expected);
    }
  }
}

TEST_CASE("the k-th largest logit is exact") {
  for (const size_t count : {1, 15, 16, 17, 4097, 49152}) {
    Logits logits = random_logits(count, 3);
    Logits sorted = logits;
    std::ranges::sort(sorted, std::greater());
    Candidates::Buffers buffers{};
    Candidates candidates(logits, *kernels::supported_set(0), buffers);
    for (const uint32_t k : {1, 2, 15, 40, 128, 129, 256, 257, 4097, 40000}) {
      if (k <= count) CHECK(candidates.kth_largest(k) == sorted[k - 1]);
    }
  }
}

TEST_CASE("ties") {
  Logits logits(5000, -1);
  logits[40] = logits[41] = logits[3000] = logits[4999] = 20;
  CHECK(outcomes(logits, {}) == std::set<uint32_t>{40});
  CHECK(outcomes(logits, {.temperature = 1, .top_k = 2}) == std::set<uint32_t>{40, 41, 3000, 4999});
  CHECK(outcomes(logits, {.temperature = 1, .top_p = 0.4F}) == std::set<uint32_t>{40, 41});
  CHECK(outcomes(Logits(5000), {.temperature = 1, .top_p = 1e-44F}) == std::set<uint32_t>{0});
}

TEST_CASE("extreme settings and logits still pick the right token") {
  const Logits logits = {-kLargest, 3, kLargest, 0};
  for (const float temperature : {1e-44F, 1e-19F, 1.0F, 1000.0F}) {
    CHECK(outcomes(logits, {.temperature = temperature, .top_k = 3}) == std::set<uint32_t>{2});
  }
  CHECK(outcomes({1, 2, 1.9F}, {.temperature = 1000, .top_k = 9, .min_p = 1}) ==
        std::set<uint32_t>{1});
  CHECK(draw(logits, {.temperature = 1, .repetition_penalty = 1e-30F}, 1, {0, 2}) == Tokens{2});
  CHECK(draw(logits, {.temperature = 1, .repetition_penalty = kLargest}, 1, {0, 1, 2})[0] != 0);
}

TEST_CASE("the penalty falls once on each recent token") {
  const auto pick = [](const Logits& logits, const Tokens& history, uint32_t window) {
    return draw(logits, {.repetition_penalty = 2, .repetition_tokens = window}, 1, history)[0];
  };
  CHECK(pick({4, 3, 0}, {0}, 0) == 1);
  CHECK(pick({4, 1.5F, 0}, {0, 0, 0}, 0) == 0);
  CHECK(pick({-1, -1.5F, -9}, {0}, 0) == 1);
  for (const uint32_t window : {0U, 1U, RecentTokens::kCapacity}) {
    Tokens history(300, 0);
    history.resize(300 + (window != 0 ? window : Sampler::kDefaultRepetitionTokens) - 1, 2);
    CHECK(pick({4, 3, 0}, history, window) == 1);
    history.push_back(2);
    CHECK(pick({4, 3, 0}, history, window) == 0);
  }

  InArena<Sampler> sampler;
  InArena<RecentTokens> recent;
  REQUIRE(sampler->start({.repetition_penalty = 2}, 1).ok());
  recent->push(0);
  recent->clear();
  Logits logits = {4, 3};
  CHECK(sampler->pick(logits, *recent, kernels::scalar_set()) == 0);
}

TEST_CASE("the seed alone decides the picks") {
  const Logits logits = random_logits(5003, 2);
  thimble_sampling settings{.temperature = 0.9F, .top_k = 300, .top_p = 0.9F, .seed = 42};
  const Tokens scalar = draw(logits, settings, 100, {}, kernels::scalar_set());
  for (uint32_t set = 0; kernels::supported_set(set) != nullptr; ++set) {
    CHECK(draw(logits, settings, 100, {}, *kernels::supported_set(set)) == scalar);
  }
  ++settings.seed;
  CHECK(draw(logits, settings, 100) != scalar);
}

TEST_CASE("settings out of range are refused") {
  InArena<Sampler> sampler;
  for (const float bad : {NAN, INFINITY, -0.5F}) {
    CHECK(sampler->start({.temperature = bad}, 1).code == Code::invalid_argument);
    CHECK(sampler->start({.top_p = bad}, 1).code == Code::invalid_argument);
    CHECK(sampler->start({.min_p = bad}, 1).code == Code::invalid_argument);
    CHECK(sampler->start({.repetition_penalty = bad}, 1).code == Code::invalid_argument);
  }
  CHECK(sampler->start({.temperature = 1001}, 1).code == Code::invalid_argument);
  CHECK(sampler->start({.top_p = 1.1F}, 1).code == Code::invalid_argument);
  CHECK(sampler->start({.min_p = 1.1F}, 1).code == Code::invalid_argument);
  CHECK(sampler->start({.repetition_tokens = 257}, 1).code == Code::limit);
}

}  // namespace
}  // namespace thimble::testing
