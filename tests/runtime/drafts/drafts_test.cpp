// Where drafts come from, how many are made, and what they take of a plan.
#include <doctest/doctest.h>

#include "runtime/api/runtime.h"
#include "runtime/drafts/lookup.h"
#include "tests/runtime/models/vision/scene.h"
#include "tests/support/tiny_stream3r.h"
#include "tools/convert/calibrate/successors.h"

namespace thimble::testing {
namespace {

using drafts::lookup_grade;
using drafts::Support;

constexpr thimble_config kDrafting{.draft_tokens = THIMBLE_MAX_DRAFT_TOKENS};

drafts::Guess guess_after(const Tokens& tokens) {
  const Runner runner(usual_model());
  Client(runner).append(tokens);
  const session::Stream& stream = session::unwrap(runner.session()).stream();
  const drafts::Chain chain(tokens.back());
  const drafts::Lookback text(stream.history(), stream.recent(), stream.position(), chain);
  return drafts::look_up(text, text);
}

bool skips() {
  if (!drafts_pay()) MESSAGE("skipped: these kernels are too slow to gain by drafts");
  return !drafts_pay();
}

TEST_CASE("a lookup continues the longest match, and the latest of equals") {
  const auto check = [](const Tokens& tokens, uint32_t token, drafts::Grade grade) {
    const drafts::Guess guess = guess_after(tokens);
    CHECK(guess.token == token);
    CHECK(guess.grade == grade);
  };
  CHECK(!guess_after({11, 12, 13}).exists());
  check({11, 12, 13, 14, 12, 15, 11, 12}, 13, lookup_grade(2, Support::single));
  check({11, 12, 11, 13, 11}, 13, lookup_grade(1, Support::contested));
  check({11, 12, 13, 11, 12, 14, 11}, 12, lookup_grade(1, Support::confirmed));

  // Further back than the recent tokens reach.
  Tokens tokens = random_tokens(400);
  const Tokens repeated(tokens.begin(), tokens.begin() + 20);
  tokens.insert(tokens.end(), repeated.begin(), repeated.end());
  check(tokens, tokens[20], lookup_grade(drafts::kLongestMatch, Support::single));
}

TEST_CASE("the successors that the converter counts are what a runtime guesses") {
  const std::array<convert::Sample, 2> samples = {{
      {{0, 12, 0, 12, 0, 13, 20, 21, 20, 21, 20, 21, 20, 21, 30, 31}},
      {{40, 40, 40, 40}, {{0, {}}, {1, {}}, {2, {}}, {3, {}}}},  // A picture.
  }};
  const auto guesses = [&](size_t entries, uint32_t token) {
    const TinyModel model = edited(usual_model(), [&](schema::ModelT& own) {
      own.successors.resize(entries);
      convert::count_successors(samples, own.successors);
    });
    return drafts::likely_successor(
        ModelFile::open(model.bytes.data(), model.bytes.size())->model(), token);
  };
  CHECK(guesses(9, 0).token == 12);
  CHECK(guesses(9, 20).token == 21);
  CHECK(guesses(9, 20).grade == drafts::successor_grade(50));
  for (const uint32_t token : {1, 30, 40, 299}) CHECK(!guesses(9, token).exists());
  CHECK(guesses(1, 20).token == 21);
  CHECK(!guesses(1, 0).exists());
  CHECK(!guesses(0, 20).exists());
}

TEST_CASE("a reply that repeats itself takes few passes, and one that does not gets few drafts") {
  if (skips()) return;
  const Runner runner(usual_model(), kDrafting);
  runner.reply_to(random_tokens(10), exactly(200));
  CHECK(runner.statistics().accepted_tokens > 100);

  thimble_session_reset(runner.session());
  thimble_sampling noise = exactly(400);
  noise.temperature = 1000;
  runner.reply_to(random_tokens(10), noise);
  CHECK(runner.statistics().drafted_tokens < 100);
}

TEST_CASE("an answer about frames is drafted from the one before, but not after a reset") {
  if (skips()) return;
  const Runner runner(usual_vision_model(), kDrafting);
  const Viewer viewer(runner);
  thimble_sampling sampling = exactly(40);
  sampling.repetition_penalty = 100;  // So it does not repeat itself.
  const auto accepted = [&] {
    const uint64_t before = runner.statistics().accepted_tokens;
    viewer.ask("What?");
    viewer.reply(sampling);
    return runner.statistics().accepted_tokens - before;
  };
  for (int stream = 0; stream < 2; ++stream) {
    thimble_session_reset(runner.session());
    viewer.watch(Scene(1));
    CHECK(accepted() < 10);
    CHECK(accepted() > 25);
  }
}

TEST_CASE("kernels that are bound by multiplying get no drafts") {
  thimble_config config = kDrafting;
  config.kernels = "scalar";
  const Runner runner(usual_model(), config);
  runner.reply_to(random_tokens(10), exactly(60));
  CHECK(runner.statistics().drafted_tokens == 0);
}

TEST_CASE("text that a schema forces is drafted") {
  if (skips()) return;
  thimble_config config = kDrafting;
  config.schema_bytes = 1024;
  const Runner runner(usual_model(), config);
  // No token has two of these letters, and none comes twice for a lookup to find.
  const std::string_view schema = R"({"const": "QZXJKVWYBPFGMCUDL"})";
  must(thimble_constrain(runner.session(), schema.data(), schema.size(), nullptr));
  CHECK(runner.reply_to(Tokens{10}, sized_sampling({})).text.ends_with("\"QZXJKVWYBPFGMCUDL\""));
  CHECK(runner.statistics().accepted_tokens >= 10);
}

TEST_CASE("a draft model follows a stream through its turns, and starts again on another") {
  if (skips()) return;
  // A twin, but for a much smaller file: only then is it worth running.
  const TinyShape shape{.hidden_size = 128, .intermediate_size = 512, .context_tokens = 2048};
  const TinyModel target = make_tiny_model(shape, "fp32");
  const TinyModel twin = make_tiny_model(shape, "int8");
  const thimble_file file = twin.file();
  thimble_config config = kDrafting;
  config.batch_tokens = 32;
  const Runner lookup(target, config);
  config.draft_model = &file;
  const Runner drafted(target, config);
  thimble_sampling sampling = exactly(60);
  sampling.repetition_penalty = 100;  // It leaves a lookup nothing to find.
  for (const uint32_t prompt_tokens : {5, 40, 0, 100}) {
    CAPTURE(prompt_tokens);
    for (const Runner* runner : {&lookup, &drafted}) {
      if (prompt_tokens == 0) thimble_session_reset(runner->session());
    }
    const auto accepted = [&](const Runner& runner) {
      const uint64_t before = runner.statistics().accepted_tokens;
      runner.reply_to(random_tokens(1 + prompt_tokens, prompt_tokens), sampling);
      return runner.statistics().accepted_tokens - before;
    };
    CHECK(accepted(drafted) > accepted(lookup) + 15);
  }
}

TEST_CASE("a draft model's drafts tell a session nothing of the one before") {
  if (skips()) return;
  const TinyModel target = make_tiny_model({}, "fp32");
  const thimble_file file = usual_model().file();
  thimble_config config = kDrafting;
  config.batch_tokens = 8;
  config.draft_model = &file;
  const Runner used(target, config);
  Tokens stream = random_tokens(40);
  const Tokens reply = used.reply_to(stream, exactly(60)).tokens;
  stream.insert(stream.end(), reply.begin(), reply.end());
  thimble_session_reset(used.session());

  // It guesses all that the first session held.
  thimble_sampling sampling = exactly(12);
  sampling.repetition_penalty = 100;
  const Runner fresh(target, config);
  for (const Runner* runner : {&used, &fresh}) runner->reply_to(stream, sampling);
  CHECK(used.statistics().drafted_tokens == fresh.statistics().drafted_tokens);
  CHECK(used.statistics().accepted_tokens == fresh.statistics().accepted_tokens);
}

TEST_CASE("drafts raise no least budget, and take nothing from a cache") {
  const TinyModel wide = make_tiny_model({.layers = 6, .vocabulary = 20000});
  const uint64_t least_bytes = plan_of(wide, {}).minimum_bytes;
  for (const uint64_t budget_bytes : {least_bytes, least_bytes + 50000, uint64_t{0}}) {
    thimble_config config = kDrafting;
    config.budget_bytes = budget_bytes;
    const thimble_plan plain = plan_of(wide, {.budget_bytes = budget_bytes});
    const Runner runner(wide, config);
    CHECK(runner.plan().minimum_bytes == least_bytes);
    CHECK(runner.plan().cache_bytes == plain.cache_bytes);
    CHECK(runner.plan().draft_tokens > 0);
    CHECK((runner.plan().draft_tokens == THIMBLE_MAX_DRAFT_TOKENS) == (budget_bytes == 0));
    const thimble_part& part = runner.plan().parts[static_cast<size_t>(Purpose::drafts)];
    CHECK(std::string(part.purpose) == "drafts");
    CHECK(part.bytes == runner.plan().arena_bytes - plain.arena_bytes);
    runner.reply_to(random_tokens(10), exactly(40));
    CHECK(runner.stayed_in_arena());
  }
}

TEST_CASE("a draft model that cannot serve is refused") {
  const thimble_file file = usual_model().file();
  const auto refusal = [&](const TinyModel& draft, uint32_t draft_tokens = 4) {
    const thimble_file draft_file = draft.file();
    const thimble_config config = sized({.draft_model = &draft_file, .draft_tokens = draft_tokens});
    convert::Bytes arena(size_t{8} << 20U);
    thimble_runtime* runtime = nullptr;
    const int32_t code = thimble_create(&file, &config, arena.data(), arena.size(), &runtime).code;
    CHECK((runtime != nullptr) == (code == THIMBLE_OK));
    thimble_destroy(runtime);
    return code;
  };
  TinyModel damaged = usual_model();
  damaged.bytes.back() ^= 1U;
  const TinyModel foreign = edited(
      usual_model(), [](schema::ModelT& model) { model.tokenizer->token_bytes.back() ^= 1U; });

  CHECK(refusal(usual_model()) == THIMBLE_OK);
  CHECK(refusal(usual_model(), 0) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(refusal(usual_model(), THIMBLE_MAX_DRAFT_TOKENS + 1) == THIMBLE_ERROR_LIMIT);
  CHECK(refusal(damaged) == THIMBLE_ERROR_CORRUPT);
  CHECK(refusal(foreign) == THIMBLE_ERROR_MISMATCH);
  CHECK(refusal(make_tiny_stream3r("int4")) == THIMBLE_ERROR_UNSUPPORTED);
}

}  // namespace
}  // namespace thimble::testing
