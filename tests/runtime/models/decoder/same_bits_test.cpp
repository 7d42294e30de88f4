// For one model, cache size and input, nothing else may change a logit's bits.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <random>

#include "tests/support/importance.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

struct Pin {
  uint32_t when;  // The position that the stream has reached.
  uint32_t first;
  uint32_t tokens;
};

struct Scenario {
  std::string name;
  TinyModel model;
  thimble_config config;
  std::vector<Pin> pins;
  uint32_t tokens = 400;
  Logits expected;
};

// Feeds the scenario's stream in calls of 1 to `longest_call` tokens; zero cuts only at pins.
Logits play(const Scenario& scenario, const Runner& runner, uint32_t longest_call = 0) {
  const Tokens tokens = random_tokens(scenario.tokens);
  std::mt19937 random(longest_call);
  Logits logits;
  for (uint32_t done = 0; done < scenario.tokens;) {
    uint32_t end = scenario.tokens;
    if (longest_call > 0)
      end = std::min(end, done + 1 + static_cast<uint32_t>(random() % longest_call));
    for (const Pin& pin : scenario.pins) {
      if (pin.when == done) must(thimble_pin(runner.session(), pin.first, pin.tokens));
      if (pin.when > done) end = std::min(end, pin.when);
    }
    const Logits more = runner.evaluate({&tokens[done], end - done});
    logits.insert(logits.end(), more.begin(), more.end());
    done = end;
  }
  return logits;
}

// In each, slots age, are evicted and are folded.
std::vector<Scenario> make_scenarios() {
  const TinyModel brief = make_tiny_model({.context_tokens = 256}, "int4-fine");
  const TinyModel odd = edited(
      make_tiny_model({.query_heads = 6, .head_size = 24, .context_tokens = 320, .tied = false},
                      "int8", 32, {"*q_proj*=fp32", "*gate_proj*=fp16", "*down_proj*=int4:64"}),
      [](schema::ModelT& model) {
        model.decoder->layers[0]->retrieval_scores = {0.05F, 2};
        model.decoder->layers[1]->fp16_keys = true;
      });
  const TinyModel relative = edited(brief, [](schema::ModelT& model) {
    schema::LayerT& layer = *model.decoder->layers[0];
    layer.window_tokens = 101;
    layer.query_norm = layer.key_norm = {layer.attention_input_scale.begin(),
                                         layer.attention_input_scale.begin() + 32};
    layer.key_bias = {layer.output_input_scale.begin(), layer.output_input_scale.begin() + 64};
    layer.output_bias = layer.attention_input_scale;
  });
  const std::vector<Pin> pins = {{0, 0, 21}, {70, 60, 20}, {201, 230, 9}};
  std::vector<Scenario> scenarios = {
      {"default, with heads of several segments", usual_model(), {.cache_tokens = 256}, {}, 600},
      {"default, with pins and odd sizes", odd, {.cache_tokens = 128}, pins},
      {"default, with a sliding window, head norms and biases",
       relative,
       {.cache_tokens = 128},
       pins},
      {"default, with importance and merging",
       edited(brief, add_importance),
       {.cache_tokens = 128, .merge_slots = true},
       pins},
      {"sum", brief, smallest(brief, {.policy = THIMBLE_POLICY_SUM}), {}},
      {"max", brief, {.cache_tokens = 128, .policy = THIMBLE_POLICY_MAX}, pins},
      {"mean, by ratio", brief, {.policy = THIMBLE_POLICY_MEAN, .evict_ratio = 0.3F}, pins},
      {"window, in FP16",
       brief,
       {.cache_tokens = 128, .cache_type = THIMBLE_CACHE_FP16, .policy = THIMBLE_POLICY_WINDOW},
       pins},
  };
  for (Scenario& scenario : scenarios) {
    CAPTURE(scenario.name);
    const Runner runner(scenario.model, scenario.config, Fill::zeros);
    scenario.expected = play(scenario, runner);
    REQUIRE(runner.cache().requantized_slots > 0);
    REQUIRE(runner.cache().evicted_slots > 0);
    REQUIRE(runner.cache().folds > 0);
  }
  return scenarios;
}

const std::vector<Scenario>& scenarios() {
  static const std::vector<Scenario> all = make_scenarios();
  return all;
}

struct Variation {
  const char* kernels = nullptr;
  uint32_t threads = 1;
  uint32_t batch_tokens = 0;
  uint32_t longest_call = 0;
  Fill fill = Fill::zeros;
  bool takes_pipeline = false;
};

void check_same_bits(const Variation& variation) {
  for (const Scenario& scenario : scenarios()) {
    CAPTURE(scenario.name);
    // A budget would pay for a larger batch out of the cache.
    thimble_config config = scenario.config;
    config.cache_bytes = plan_of(scenario.model, config).cache_bytes;
    config.budget_bytes = config.cache_tokens = 0;
    config.kernels = variation.kernels;
    config.threads = variation.threads;
    config.batch_tokens = variation.batch_tokens;
    const Runner runner(scenario.model, config, variation.fill);
    CHECK(same_bits(play(scenario, runner, variation.longest_call), scenario.expected));
    CHECK(runner.stayed_in_arena());
    if (variation.takes_pipeline) CHECK(runner.took_pipeline());
  }
}

TEST_CASE("every kernel set gives the same bits, whatever the arena held") {
  for (uint32_t index = 0; thimble_kernel_set(index) != nullptr; ++index) {
    const std::string name = thimble_kernel_set(index);
    CAPTURE(name);
    check_same_bits({.kernels = name.c_str(), .longest_call = 40, .fill = Fill::ones});
  }
  check_same_bits({.fill = Fill::noise});
  if (thimble_kernel_set(1) == nullptr) MESSAGE("skipped in part: this CPU has one kernel set");
}

TEST_CASE("threads do not change the bits") {
  for (const uint32_t threads : {2U, 3U}) {
    CAPTURE(threads);
    check_same_bits({.threads = threads});
    check_same_bits({.threads = threads, .longest_call = 2, .fill = Fill::ones});
    // A tiny model's workspace holds a pipeline only if it was planned for larger batches.
    check_same_bits(
        {.threads = threads, .batch_tokens = 512, .longest_call = 150, .takes_pipeline = true});
  }
}

TEST_CASE("the size of a batch does not change the bits") {
  for (const uint32_t batch_tokens : {1U, 5U, 37U, 512U}) {
    CAPTURE(batch_tokens);
    check_same_bits({.batch_tokens = batch_tokens});
  }
}

TEST_CASE("cuts into calls do not change the bits") {
  for (const uint32_t longest_call : {7U, 70U, 200U}) {
    CAPTURE(longest_call);
    check_same_bits({.longest_call = longest_call});
  }
}

TEST_CASE("the host's rounding mode does not change the bits") {
  const Scenario& scenario = scenarios()[1];
  REQUIRE(std::fesetround(FE_DOWNWARD) == 0);
  const Logits logits = play(scenario, Runner(scenario.model, scenario.config));
  CHECK(std::fegetround() == FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(same_bits(logits, scenario.expected));
}

TEST_CASE("a session that is reset gives the same bits again") {
  for (const Scenario& scenario : scenarios()) {
    CAPTURE(scenario.name);
    const Runner runner(scenario.model, scenario.config);
    must(thimble_pin(runner.session(), 0, 30));
    runner.evaluate(random_tokens(333, 9));
    thimble_session_reset(runner.session());
    CHECK(same_bits(play(scenario, runner), scenario.expected));
  }
}

TEST_CASE("steps compute what evaluating does") {
  const Tokens probe = random_tokens(3, 2);
  for (const Scenario& scenario : scenarios()) {
    CAPTURE(scenario.name);
    const Runner stepped(scenario.model, scenario.config);
    Tokens stream = random_tokens(scenario.tokens - 150);
    const size_t first_row = stream.size() - 1;
    const Tokens reply = stepped.reply_to(stream, exactly(150)).tokens;
    stream.insert(stream.end(), reply.begin(), reply.end());

    const Runner evaluated(scenario.model, scenario.config);
    const Logits logits = evaluated.evaluate(stream);
    const size_t vocabulary = logits.size() / stream.size();
    Tokens likeliest;
    for (size_t row = first_row; row + 1 < stream.size(); ++row) {
      const std::span own(&logits[row * vocabulary], vocabulary);
      likeliest.push_back(static_cast<uint32_t>(std::ranges::max_element(own) - own.begin()));
    }
    CHECK(reply == likeliest);
    CHECK(same_bits(stepped.evaluate(probe), evaluated.evaluate(probe)));
  }
}

TEST_CASE("sessions in a batch get what they would get alone") {
  constexpr size_t kSessions = 3;
  const TinyModel& model = scenarios()[1].model;
  const std::array prompts = {random_tokens(1, 1), random_tokens(390, 2), random_tokens(150, 3)};
  const auto sampling = [](uint32_t index) {
    return sized_sampling({.max_tokens = std::array{350U, 20U, 250U}[index],
                           .temperature = 1,
                           .repetition_penalty = 1.2F,
                           .seed = index,
                           .ignore_stop_tokens = true});
  };
  const Runner together(
      model, {.cache_tokens = 128, .sessions = kSessions, .batch_tokens = 19, .threads = 2});
  std::array<thimble_session*, kSessions> sessions{};
  for (uint32_t i = 0; i < kSessions; ++i) {
    const thimble_sampling own = sampling(i);
    sessions[i] = together.session(i);
    must(thimble_pin(sessions[i], 0, 30 * i));
    must(thimble_prompt_tokens(sessions[i], prompts[i].data(), prompts[i].size()));
    must(thimble_generate(sessions[i], &own));
  }
  std::array<Reply, kSessions> replies;
  std::array<thimble_event, kSessions> events{api::defaults<thimble_event>()};
  do {
    must(thimble_step_batch(sessions.data(), kSessions, events.data()));
    for (size_t i = 0; i < kSessions; ++i) replies[i].add(events[i]);
  } while (std::ranges::count(events, THIMBLE_STATE_IDLE, &thimble_event::state) != kSessions);

  const Tokens probe = random_tokens(3, 2);
  for (uint32_t i = 0; i < kSessions; ++i) {
    CAPTURE(i);
    const Runner alone(model, {.cache_tokens = 128});
    must(thimble_pin(alone.session(), 0, 30 * i));
    CHECK(replies[i] == alone.reply_to(prompts[i], sampling(i)));
    CHECK(replies[i].evicted_slots > 0);
    CHECK(same_bits(together.evaluate(probe, i), alone.evaluate(probe)));
  }
}

}  // namespace
}  // namespace thimble::testing
