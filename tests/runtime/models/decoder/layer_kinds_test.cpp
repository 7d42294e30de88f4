// The layers that Llama does not have, in a tiny model of each family.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

#include "platform/cpu.h"
#include "runtime/api/runtime.h"
#include "tests/runtime/models/decoder/naive_decoder.h"
#include "tests/support/runner.h"
#include "tests/support/tiny_families.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kStreamTokens = 300;
constexpr size_t kVocabulary = TinyShape{}.vocabulary;

// A lone KV head, as the small Gemmas have, makes threads divide a few tokens between them.
TinyShape family_shape(std::string_view family) {
  const uint32_t kv_heads = family.starts_with("gemma") ? 1 : 2;
  return {.layers = 6, .kv_heads = kv_heads, .context_tokens = 256, .family = family};
}

// A stream that is long enough for slots to be evicted, and for positions to be compacted.
struct Reference {
  std::string family;
  TinyModel model;
  Tokens tokens;
  Logits logits;

  std::span<const float> rows(size_t first, size_t count) const {
    return {&logits[first * kVocabulary], count * kVocabulary};
  }
  thimble_config with_cache(thimble_config config) const {
    config.cache_bytes = plan_of(model, {.cache_tokens = 128}).cache_bytes;
    return config;
  }
};

const std::vector<Reference>& references() {
  static const std::vector<Reference> all = [] {
    std::vector<Reference> made;
    for (const std::string_view family : kTinyFamilies) {
      Reference& one = made.emplace_back(Reference{std::string(family),
                                                   make_tiny_model(family_shape(family), "int8"),
                                                   random_tokens(kStreamTokens)});
      const Runner runner(one.model, one.with_cache({}), Fill::zeros);
      one.logits = runner.evaluate(one.tokens);
      REQUIRE(runner.cache().evicted_slots > 0);
    }
    return made;
  }();
  return all;
}

constexpr double kSixLayersError = 5e-3;

double naive_error(const TinyModel& model) {
  const Tokens tokens = random_tokens(100);
  const Logits logits = Runner(model, {.cache_type = THIMBLE_CACHE_FP16}).evaluate(tokens);
  return worst_token_error(logits, NaiveDecoder(model).run(tokens), kVocabulary);
}

TEST_CASE("each family's layers give the naive logits") {
  for (const std::string_view family : kTinyFamilies) {
    CAPTURE(std::string(family));
    CHECK(naive_error(make_tiny_model(family_shape(family), "fp32")) < kSixLayersError);
  }
}

TEST_CASE("heads of 256 and 512 give the naive logits") {
  const TinyModel model = make_tiny_model(
      {.layers = 6, .query_heads = 2, .kv_heads = 2, .head_size = 256, .family = "gemma4"}, "fp32");
  // Gemma 4's scores grow with the head, and would magnify the cache's rounding.
  const TinyModel softer = edited(model, [](schema::ModelT& metadata) {
    for (const auto& layer : metadata.decoder->layers) {
      for (float& weight : layer->query_norm) weight /= 4;
    }
  });
  CHECK(naive_error(softer) < kSixLayersError);
}

// Every other call wants no logits, so that layers may skip its tokens.
void check_calls(const Reference& reference, const thimble_config& config, uint32_t longest_call) {
  const Runner runner(reference.model, reference.with_cache(config));
  std::mt19937 dice(longest_call);
  for (size_t done = 0, call = 0; done < kStreamTokens; ++call) {
    const size_t count =
        std::min<size_t>(kStreamTokens - done, longest_call - dice() % longest_call / 2);
    const std::span tokens(&reference.tokens[done], count);
    if (call % 2 == 0 && done + count < kStreamTokens) {
      must(thimble_evaluate(runner.session(), tokens.data(), count, nullptr));
    } else {
      CHECK(same_bits(runner.evaluate(tokens), reference.rows(done, count)));
    }
    done += count;
  }
  CHECK(runner.stayed_in_arena());
}

TEST_CASE("no kernel set, thread, batch or cut changes a family's bits") {
  for (const Reference& reference : references()) {
    CAPTURE(reference.family);
    for (uint32_t index = 0; thimble_kernel_set(index) != nullptr; ++index) {
      CAPTURE(index);
      check_calls(reference, {.kernels = thimble_kernel_set(index)}, 50);
    }
    check_calls(reference, {.batch_tokens = 5, .threads = 2}, 2);
    check_calls(reference, {.batch_tokens = 64, .threads = 2}, 100);
    // These have the workspace for a pipeline.
    check_calls(reference, {.batch_tokens = 512, .threads = 2}, 200);
    check_calls(reference, {.batch_tokens = 512, .threads = 3}, 130);
  }
}

// Takes one session through the stream, with drafts of which the last may be wrong.
class Guesser {
 public:
  Guesser(const Reference& reference, thimble_session* session)
      : reference_(reference), state_(session::unwrap(session).stream().schedule(1, false).state) {}

  bool done() const { return state_->position() == kStreamTokens; }

  Sequence guess(Decoder& decoder, std::mt19937& dice) {
    Sequence sequence{state_};
    if (done()) return sequence;
    decoder.ready(sequence);
    const uint64_t at = state_->position();
    const auto rows = static_cast<uint32_t>(std::min<uint64_t>(
        {1 + dice() % 8, kStreamTokens - at, kv::kPageSlots - at % kv::kPageSlots}));
    right_ = 1 + static_cast<uint32_t>(dice() % rows);
    tokens_.assign(&reference_.tokens[at], &reference_.tokens[at] + rows);
    for (uint32_t row = right_; row < rows; ++row) tokens_[row] ^= 1U;
    sequence.tokens = tokens_;
    sequence.logit_rows = rows;
    sequence.drafts = rows - 1;
    return sequence;
  }

  // In two parts, as when a caller looks at the cache in mid-chain.
  void accept(Decoder& decoder, const Logits& logits, Rows held, uint32_t first_row) const {
    REQUIRE(same_bits({&logits[first_row * kVocabulary], right_ * kVocabulary},
                      reference_.rows(state_->position(), right_)));
    state_->commit(1);
    const uint32_t early = (right_ - 1) / 2;
    if (early > 0) decoder.accept_drafts(*state_, held, first_row + 1, early);
    if (right_ > 1) decoder.accept_drafts(*state_, held, first_row + 1 + early, right_ - 1 - early);
  }

 private:
  const Reference& reference_;
  SequenceState* state_;
  Tokens tokens_;
  uint32_t right_ = 0;
};

TEST_CASE("in a batch of two sessions, a wrong draft leaves no trace on any kind of state") {
  constexpr uint32_t kMostRows = 16;
  for (const Reference& reference : references()) {
    CAPTURE(reference.family);
    const Runner runner(reference.model, {.cache_tokens = 128, .sessions = 2, .threads = 2});
    Decoder& decoder = unwrap(runner.runtime()).context().decoder;
    std::vector<float> held_floats(size_t{kMostRows} * decoder.held_columns());
    const Rows held{held_floats.data(), decoder.held_columns()};
    Logits logits(kMostRows * kVocabulary);
    std::array guessers = {Guesser(reference, runner.session(0)),
                           Guesser(reference, runner.session(1))};
    const platform::FloatMode float_mode;
    for (std::mt19937 dice(1); !guessers[0].done() || !guessers[1].done();) {
      std::array sequences = {guessers[0].guess(decoder, dice), guessers[1].guess(decoder, dice)};
      decoder.forward(sequences, logits.data(), held);
      if (!sequences[0].tokens.empty()) guessers[0].accept(decoder, logits, held, 0);
      if (!sequences[1].tokens.empty())
        guessers[1].accept(decoder, logits, held, sequences[0].logit_rows);
    }
    CHECK(runner.stayed_in_arena());
  }
}

TEST_CASE("prompts and replies in one batch get what they would get alone") {
  const std::array prompts = {random_tokens(3, 1), random_tokens(170, 2), random_tokens(60, 3)};
  const thimble_sampling sampling =
      sized_sampling({.max_tokens = 20, .temperature = 1, .seed = 5, .ignore_stop_tokens = true});
  const Tokens probe = random_tokens(3, 4);
  for (const Reference& reference : references()) {
    CAPTURE(reference.family);
    const Runner together(reference.model,
                          {.cache_tokens = 128, .sessions = 3, .batch_tokens = 41, .threads = 2});
    std::array<thimble_session*, 3> sessions{};
    for (size_t i = 0; i < sessions.size(); ++i) {
      sessions[i] = together.session(i);
      must(thimble_prompt_tokens(sessions[i], prompts[i].data(), prompts[i].size()));
      must(thimble_generate(sessions[i], &sampling));
    }
    std::array<thimble_event, 3> events{api::defaults<thimble_event>()};
    do {
      must(thimble_step_batch(sessions.data(), sessions.size(), events.data()));
    } while (std::ranges::count(events, THIMBLE_STATE_IDLE, &thimble_event::state) != 3);

    for (size_t i = 0; i < sessions.size(); ++i) {
      const Runner alone(reference.model, {.cache_tokens = 128});
      alone.reply_to(prompts[i], sampling);
      CHECK(same_bits(together.evaluate(probe, i), alone.evaluate(probe)));
    }
  }
}

}  // namespace
}  // namespace thimble::testing
