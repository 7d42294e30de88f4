// The presence and frequency penalties, the logit bias and logprobs, against their definitions.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "runtime/api/runtime.h"
#include "tests/runtime/session/client.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kTinyVocabulary = TinyShape{}.vocabulary;

// Lends the least scratch that will do, filled with ones.
struct Adjusted {
  explicit Adjusted(const thimble_sampling& wanted, bool scores = false)
      : sampling(sized_sampling(wanted)), logprobs(scores ? 1 + wanted.top_logprobs : 0) {
    sampling.ignore_stop_tokens = true;
    sampling.logprobs = scores ? logprobs.data() : nullptr;
    must(thimble_sampling_scratch(&sampling, kTinyVocabulary, &sampling.scratch_bytes));
    scratch.assign(static_cast<size_t>(sampling.scratch_bytes), 0xFF);
    sampling.scratch = scratch.data();
  }

  // Returns the reply's tokens, and keeps all of their logprobs.
  Tokens run(const Runner& runner, const Tokens& prompt) {
    thimble_session_reset(runner.session());
    must(thimble_prompt_tokens(runner.session(), prompt.data(), prompt.size()));
    must(thimble_generate(runner.session(), &sampling));
    scored.clear();
    for (Tokens tokens;;) {
      const thimble_event event = runner.step();
      if (event.token != THIMBLE_NO_TOKEN) {
        tokens.push_back(event.token);
        for (const auto& [token, logprob] : logprobs) scored.emplace_back(token, logprob);
      }
      if (event.state == THIMBLE_STATE_IDLE) return tokens;
    }
  }

  thimble_sampling sampling;
  std::vector<thimble_logprob> logprobs;
  std::vector<uint8_t> scratch;
  std::vector<std::pair<uint32_t, float>> scored;
};

// Row i is what the model gave for the reply's token i.
Logits logits_behind(const Runner& runner, const Tokens& prompt, const Tokens& reply) {
  Tokens all = prompt;
  all.insert(all.end(), reply.begin(), reply.end() - 1);
  thimble_session_reset(runner.session());
  const Logits logits = runner.evaluate(all);
  return {logits.end() - std::ssize(reply) * kTinyVocabulary, logits.end()};
}

TEST_CASE("the penalties count the whole reply and none of the prompt, and the bias adds up") {
  const Runner runner(usual_model());
  const Tokens prompt = random_tokens(20);
  const Tokens plain = Adjusted({.max_tokens = 300}).run(runner, prompt);
  const std::vector<thimble_logit_bias> biases = {
      {plain[0], -INFINITY}, {77, 0.75F}, {plain[5], -0.5F}, {77, 0.75F}};
  for (const auto& [presence, frequency] : {std::pair{0.7F, 0.0F}, {0.0F, 0.02F}, {-0.3F, 0.4F}}) {
    const Tokens reply = Adjusted({.max_tokens = 300,  // Longer than the repetition penalty's ring.
                                   .presence_penalty = presence,
                                   .frequency_penalty = frequency,
                                   .logit_bias = biases.data(),
                                   .logit_bias_count = 4})
                             .run(runner, prompt);
    REQUIRE(reply.size() == 300);
    CHECK(reply != plain);
    Logits logits = logits_behind(runner, prompt, reply);
    std::map<uint32_t, float> counts;
    Tokens expected;
    for (size_t i = 0; i < reply.size(); ++i) {
      const std::span row(&logits[i * kTinyVocabulary], kTinyVocabulary);
      for (const auto& [token, count] : counts) row[token] -= count * frequency + presence;
      for (const auto& [token, bias] : biases) row[token] += bias;
      expected.push_back(static_cast<uint32_t>(std::ranges::max_element(row) - row.begin()));
      ++counts[reply[i]];
    }
    CHECK(reply == expected);
  }
}

TEST_CASE("logprobs are the model's own, whatever the sampling, and change no reply") {
  const Runner runner(usual_model());
  const Tokens prompt = random_tokens(20);
  const thimble_logit_bias bias = {77, 4};
  const thimble_sampling settings = {.max_tokens = 40,
                                     .temperature = 1.5F,
                                     .top_p = 0.95F,
                                     .repetition_penalty = 1.3F,
                                     .presence_penalty = 1,
                                     .logit_bias = &bias,
                                     .logit_bias_count = 1,
                                     .top_logprobs = THIMBLE_MAX_TOP_LOGPROBS};
  Adjusted scoring(settings, true);
  const Tokens reply = scoring.run(runner, prompt);
  CHECK(reply == Adjusted(settings).run(runner, prompt));

  const Logits logits = logits_behind(runner, prompt, reply);
  auto scored = scoring.scored.begin();
  for (size_t i = 0; i < reply.size(); ++i) {
    const std::span row(&logits[i * kTinyVocabulary], kTinyVocabulary);
    double total = 0;
    for (const float logit : row) total += std::exp(double{logit});
    Tokens expected(kTinyVocabulary);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::sort(expected, {},
                      [row](uint32_t token) { return std::pair(-row[token], token); });
    expected.insert(expected.begin(), reply[i]);
    for (const uint32_t token : std::span(expected).first(1 + THIMBLE_MAX_TOP_LOGPROBS)) {
      CHECK(scored->first == token);
      CHECK(std::abs(scored++->second - (row[token] - std::log(total))) < 2e-5);
    }
  }
}

TEST_CASE("drafts and kernels change neither an adjusted reply nor its logprobs") {
  const Tokens prompt = random_tokens(20);
  const thimble_logit_bias bias = {77, 2};
  Adjusted adjusted({.max_tokens = 90,
                     .temperature = 0.8F,
                     .presence_penalty = 0.5F,
                     .frequency_penalty = 0.3F,
                     .logit_bias = &bias,
                     .logit_bias_count = 1,
                     .top_logprobs = 3},
                    true);
  static Tokens truth;
  truth = adjusted.run(Runner(usual_model(), {.kernels = "scalar"}), prompt);
  const auto scored = adjusted.scored;

  const Runner runner(usual_model(), {.draft_tokens = THIMBLE_MAX_DRAFT_TOKENS});
  unwrap(runner.runtime()).context().speculation.drafter =
      [](drafts::Chain& chain, const drafts::Sources& sources,
         const drafts::Acceptance& /*acceptance*/, const drafts::Pass& pass) {
        for (size_t at = truth.size() - sources.generation.tokens_left();
             chain.drafts() < pass.most_drafts; ++at) {
          chain.propose({at % 5 == 4 ? 77 : truth[at]});
          chain.adopt();
        }
      };
  CHECK(adjusted.run(runner, prompt) == truth);
  CHECK(adjusted.scored == scored);
  const thimble_session_stats stats = runner.statistics();
  CHECK((stats.accepted_tokens > 40 && stats.accepted_tokens < stats.drafted_tokens));
}

TEST_CASE("a ban gives way to a schema that leaves nothing else") {
  const Runner runner(usual_model(), {.schema_bytes = 4096});
  const std::string_view schema = R"({"const": 7})";
  must(thimble_constrain(runner.session(), schema.data(), schema.size(), nullptr));
  std::vector<thimble_logit_bias> bans(kTinyVocabulary);
  for (uint32_t token = 0; token < kTinyVocabulary; ++token) bans[token] = {token, -INFINITY};
  for (const float temperature : {0.0F, 1.0F}) {
    const Adjusted banned({.temperature = temperature,
                           .logit_bias = bans.data(),
                           .logit_bias_count = kTinyVocabulary});
    CHECK(runner.reply_to(random_tokens(5), banned.sampling).text.ends_with('7'));
  }
}

TEST_CASE("adjustments that are out of range, or lack their scratch, are refused") {
  CHECK(Adjusted({.top_logprobs = 5}).sampling.scratch_bytes == 0);
  CHECK(Adjusted({.max_tokens = 10, .presence_penalty = 1}).sampling.scratch_bytes == 96 + 80);
  CHECK(Adjusted({.max_tokens = UINT32_MAX, .presence_penalty = 1}, true).sampling.scratch_bytes ==
        96 + 12 * kTinyVocabulary);

  const Runner runner(usual_model());
  const Tokens prompt = random_tokens(5);
  must(thimble_prompt_tokens(runner.session(), prompt.data(), prompt.size()));
  const auto code_of = [&](const Adjusted& adjusted) {
    return thimble_generate(runner.session(), &adjusted.sampling).code;
  };
  for (const float bad : {NAN, INFINITY, -101.0F}) {
    CHECK(code_of(Adjusted({.presence_penalty = bad})) == THIMBLE_ERROR_INVALID_ARGUMENT);
    CHECK(code_of(Adjusted({.frequency_penalty = bad})) == THIMBLE_ERROR_INVALID_ARGUMENT);
  }
  for (const thimble_logit_bias bad :
       {thimble_logit_bias{kTinyVocabulary, 1}, {1, NAN}, {1, INFINITY}}) {
    CHECK(code_of(Adjusted({.logit_bias = &bad, .logit_bias_count = 1})) ==
          THIMBLE_ERROR_INVALID_ARGUMENT);
  }
  CHECK(code_of(Adjusted({.logit_bias_count = 1})) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(code_of(Adjusted({.logit_bias_count = THIMBLE_MAX_LOGIT_BIAS + 1})) == THIMBLE_ERROR_LIMIT);
  CHECK(code_of(Adjusted({.top_logprobs = 21}, true)) == THIMBLE_ERROR_LIMIT);

  Adjusted adjusted({.presence_penalty = 1});
  adjusted.sampling.scratch = &adjusted.scratch[1];
  CHECK(code_of(adjusted) == THIMBLE_ERROR_MISALIGNED);
  --adjusted.sampling.scratch_bytes;
  CHECK(code_of(adjusted) == THIMBLE_ERROR_LIMIT);
}

}  // namespace
}  // namespace thimble::testing
