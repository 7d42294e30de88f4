// Whatever is drafted, a session gives the tokens and saves the bytes that it would without drafts.
#include <doctest/doctest.h>

#include <map>
#include <random>

#include "runtime/api/runtime.h"
#include "tests/runtime/models/vision/scene.h"
#include "tests/runtime/session/saving.h"
#include "tests/support/importance.h"

namespace thimble::testing {
namespace {

// It knows each reply in advance, and ignores what drafts cost. Its chains go right for a while,
// and may go right again after they have gone wrong.
struct Adversary {
  struct Truth {
    Tokens tokens;
    uint32_t max_tokens;
  };
  static inline std::map<const sampling::Generation*, Truth> truths;
  static inline std::mt19937 dice;

  static void enlist(const Runner& runner) {
    unwrap(runner.runtime()).context().speculation.drafter = &draft;
  }
  static void tell(thimble_session* session, const Tokens& tokens, uint32_t max_tokens) {
    truths[&session::unwrap(session).generation()] = {tokens, max_tokens};
  }

  static void draft(drafts::Chain& chain, const drafts::Sources& sources,
                    const drafts::Acceptance& /*acceptance*/, const drafts::Pass& pass) {
    const Truth& truth = truths.at(&sources.generation);
    const uint32_t length = std::min(pass.most_drafts, static_cast<uint32_t>(dice() % 12));
    for (size_t at = truth.max_tokens - sources.generation.tokens_left(); chain.drafts() < length;
         ++at) {
      const bool lies = at >= truth.tokens.size() || dice() % 5 == 0;
      chain.propose({lies ? static_cast<uint32_t>(dice() % 300) : truth.tokens[at]});
      chain.adopt();
    }
  }
};

thimble_config with_drafts(thimble_config config) {
  config.draft_tokens = THIMBLE_MAX_DRAFT_TOKENS;
  return config;
}

// One session's part in a round. What it does in mid-reply waits for so many of its tokens.
struct Turn {
  std::string question;
  thimble_sampling sampling;
  const char* schema = nullptr;
  bool asks_again = false;  // The whole prompt is sent, and rewinds the stream.
  size_t cancel_after = SIZE_MAX;
  size_t look_after = SIZE_MAX;
  size_t pin_after = SIZE_MAX;
};

struct Outcome {
  Reply reply;
  uint64_t slots_seen = 0;
  int32_t pin_code = THIMBLE_OK;

  bool operator==(const Outcome&) const = default;
};

Turn random_turn(std::mt19937& dice) {
  static constexpr std::array kStopStrings = {"e ", "th"};
  const auto one_in = [&](uint32_t count) { return dice() % count == 0; };
  const auto below = [&](uint32_t end) { return static_cast<uint32_t>(dice() % end); };
  Turn turn{random_words(1 + below(60), below(1000)),
            sized_sampling({.max_tokens = 1 + below(90),
                            .temperature = one_in(3) ? 0 : 0.9F,
                            .top_p = 0.9F,
                            .repetition_penalty = one_in(2) ? 1.4F : 1,
                            .seed = dice(),
                            .ignore_stop_tokens = one_in(2)})};
  if (one_in(5)) {
    turn.schema = R"({"properties": {"the_name": {"type": "string", "maxLength": 9},
        "others": {"type": "array", "items": {"type": "integer"}}},
        "required": ["the_name", "others"], "type": "object"})";
  } else if (one_in(4)) {
    turn.sampling.stop_strings = kStopStrings.data();
    turn.sampling.stop_string_count = kStopStrings.size();
  }
  turn.asks_again = one_in(6);
  if (one_in(4)) turn.cancel_after = 1 + below(40);
  if (one_in(2)) turn.look_after = 1 + below(40);
  if (one_in(8)) turn.pin_after = 1 + below(40);
  return turn;
}

void start(thimble_session* session, const Turn& turn, const std::vector<thimble_message>& chat) {
  const std::string_view schema = turn.schema != nullptr ? turn.schema : "";
  must(thimble_constrain(session, turn.schema, schema.size(), nullptr));
  const thimble_prompt whole{sizeof whole, chat.data(), chat.size()};
  must(turn.asks_again ? thimble_prompt_whole(session, &whole, nullptr)
                       : thimble_prompt_chat(session, &chat.back(), 1));
  must(thimble_generate(session, &turn.sampling));
}

void react(const Runner& runner, size_t index, const Turn& turn, Outcome& outcome) {
  thimble_session* session = runner.session(index);
  const size_t tokens = outcome.reply.tokens.size();
  if (tokens == turn.cancel_after) thimble_cancel(session);
  if (tokens == turn.pin_after)
    outcome.pin_code = thimble_pin(session, runner.statistics(index).position - 1, 3).code;
  if (tokens != turn.look_after) return;
  auto stats = api::defaults<thimble_cache_stats>();
  must(thimble_cache_statistics(session, THIMBLE_ALL_LAYERS, &stats));
  outcome.slots_seen = stats.slots;
}

// Each step takes all the sessions, or now and then only some.
std::vector<Outcome> play(const Runner& runner, const std::vector<Turn>& turns, uint32_t seed) {
  const std::string first_question = random_words(70);
  std::vector<std::vector<thimble_message>> chats;
  chats.reserve(turns.size());
  std::vector<size_t> busy;
  for (const Turn& turn : turns) {
    chats.push_back({user_says(first_question), user_says(turn.question)});
    start(runner.session(busy.size()), turn, chats.back());
    busy.push_back(busy.size());
  }
  std::vector<Outcome> outcomes(turns.size());
  for (std::mt19937 dice(seed); !busy.empty();) {
    std::ranges::rotate(busy, busy.begin() + static_cast<ptrdiff_t>(dice() % busy.size()));
    const size_t count = dice() % 8 == 0 ? 1 : busy.size();
    std::vector<thimble_session*> sessions(count);
    for (size_t i = 0; i < count; ++i) sessions[i] = runner.session(busy[i]);
    std::vector events(count, api::defaults<thimble_event>());
    must(thimble_step_batch(sessions.data(), count, events.data()));
    for (size_t i = count; i-- > 0;) {
      outcomes[busy[i]].reply.add(events[i]);
      if (events[i].token != THIMBLE_NO_TOKEN)
        react(runner, busy[i], turns[busy[i]], outcomes[busy[i]]);
      if (events[i].state == THIMBLE_STATE_IDLE)
        busy.erase(busy.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  return outcomes;
}

std::vector<uint8_t> snapshot_of(thimble_session* session) {
  Flash flash(1U << 20U);
  const thimble_storage storage = flash.storage();
  must(thimble_session_save(session, &storage));
  flash.banks[0].resize(flash.written_end);
  REQUIRE(flash.banks[0] != std::vector<uint8_t>(flash.written_end, 0xFF));
  return flash.banks[0];
}

// Returns the drafted runtime's first session's statistics.
thimble_session_stats check_rounds(const Runner& plain, const Runner& drafted, uint32_t seed) {
  std::mt19937 dice(seed);
  for (uint32_t round = 0; round < 16; ++round) {
    CAPTURE(round);
    std::vector<Turn> turns(plain.plan().sessions);
    for (Turn& turn : turns) turn = random_turn(dice);
    const std::vector<Outcome> expected = play(plain, turns, round);
    for (size_t i = 0; i < turns.size(); ++i)
      Adversary::tell(drafted.session(i), expected[i].reply.tokens, turns[i].sampling.max_tokens);
    REQUIRE(play(drafted, turns, round) == expected);
    for (size_t i = 0; i < turns.size(); ++i)
      REQUIRE(snapshot_of(drafted.session(i)) == snapshot_of(plain.session(i)));
  }
  CHECK(drafted.stayed_in_arena());
  return drafted.statistics();
}

const TinyModel& short_model() {
  static const TinyModel model = make_tiny_model({.context_tokens = 256});
  return model;
}

TEST_CASE("an adversary's drafts change no token and no byte of a snapshot") {
  const TinyModel windowed = edited(
      usual_model(), [](schema::ModelT& model) { model.decoder->layers[0]->window_tokens = 40; });
  const TinyModel deep = make_tiny_model({.context_tokens = 2048});
  const TinyModel learned = edited(short_model(), add_importance);
  const std::array<std::pair<const TinyModel*, thimble_config>, 9> cases = {{
      {&short_model(), {}},
      {&short_model(), {.cache_tokens = 128, .sessions = 3, .threads = 2}},
      {&short_model(), {.cache_tokens = 128, .policy = THIMBLE_POLICY_MAX, .batch_tokens = 5}},
      {&usual_model(), {.cache_type = THIMBLE_CACHE_FP16, .evict_ratio = 0.3F, .sessions = 2}},
      {&usual_model(), {.cache_tokens = 200, .policy = THIMBLE_POLICY_WINDOW}},
      {&deep, {.threads = 3}},
      {&deep, {.batch_tokens = 8, .history_tokens = 1}},
      {&windowed, {.policy = THIMBLE_POLICY_SUM, .sessions = 9}},
      {&learned, {.cache_tokens = 128, .merge_slots = true}},
  }};
  uint64_t evicted_slots = 0;
  uint64_t folds = 0;
  for (uint32_t index = 0; index < cases.size(); ++index) {
    CAPTURE(index);
    auto [model, config] = cases[index];
    config.schema_bytes = 1024;
    const Runner plain(*model, config);
    const Runner drafted(*model, with_drafts(config));
    Adversary::enlist(drafted);
    const thimble_session_stats stats = check_rounds(plain, drafted, index);
    CHECK(stats.accepted_tokens > 10);
    CHECK(stats.drafted_tokens > stats.accepted_tokens);
    evicted_slots += drafted.cache().evicted_slots;
    folds += drafted.cache().folds;
  }
  CHECK(evicted_slots > 0);
  CHECK(folds > 0);
}

TEST_CASE("nor do the runtime's own, with or without a draft model") {
  // A draft model is asked only if it is much the smaller. Its vocabulary may be padded otherwise.
  const TinyModel target = make_tiny_model({.vocabulary = 310, .context_tokens = 256}, "fp32");
  const std::array<TinyModel, 2> small = {make_tiny_model({.layers = 1, .vocabulary = 300}),
                                          make_tiny_model({.layers = 1, .vocabulary = 320})};
  const auto drafted_tokens = [&](const thimble_file* draft_model) {
    thimble_config config{.cache_tokens = 160, .sessions = 2, .threads = 2, .schema_bytes = 1024};
    const Runner plain(target, config);
    config.draft_model = draft_model;
    return check_rounds(plain, Runner(target, with_drafts(config)), 5).drafted_tokens;
  };
  const uint64_t looked_up = drafted_tokens(nullptr);
  CHECK((looked_up > 0 || !drafts_pay()));
  for (const TinyModel& model : small) {
    const thimble_file file = model.file();
    CHECK((drafted_tokens(&file) != looked_up || !drafts_pay()));
  }
}

TEST_CASE("stale scores are refreshed at the same token, in mid-page") {
  const thimble_config config{.batch_tokens = 8, .history_tokens = 410};
  const Runner plain(usual_model(), config);
  const Runner drafted(usual_model(), with_drafts(config));
  Adversary::enlist(drafted);
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const Tokens prompt = random_tokens(390, seed);
    const auto reply_after_rewind = [&](const Runner& runner) {
      thimble_session_reset(runner.session());
      const Client client(runner);
      client.send(prompt, THIMBLE_REUSE_DEFAULT);
      CHECK(client.send(std::span(prompt).first(380), THIMBLE_REUSE_DEFAULT) > 0);
      return client.reply(exactly(40));
    };
    const Reply expected = reply_after_rewind(plain);
    CHECK(plain.statistics().computed_tokens > 2 * prompt.size());
    Adversary::tell(drafted.session(), expected.tokens, 40);
    CHECK(reply_after_rewind(drafted) == expected);
    CHECK(snapshot_of(drafted.session()) == snapshot_of(plain.session()));
  }
}

TEST_CASE("drafts leave the frames that a question was about as they were") {
  const Runner plain(usual_vision_model());
  const Runner drafted(usual_vision_model(), with_drafts({}));
  Adversary::enlist(drafted);
  for (uint32_t frame = 0; frame < 4; ++frame) {
    const auto answer = [&](const Runner& runner) {
      const Viewer viewer(runner);
      viewer.watch(Scene(frame), frame);
      viewer.ask("What?");
      return viewer.reply(exactly(60 * frame + 5));
    };
    const Reply expected = answer(plain);
    Adversary::tell(drafted.session(), expected.tokens, 60 * frame + 5);
    CHECK(answer(drafted) == expected);
    CHECK(snapshot_of(drafted.session()) == snapshot_of(plain.session()));
  }
  CHECK(drafted.statistics().accepted_tokens > 100);
}

TEST_CASE("a session that is closed in mid-chain is stored as it would have been") {
  const thimble_config config{.stored_sessions = 2};
  const Runner plain(usual_model(), config);
  const Runner drafted(usual_model(), with_drafts(config));
  Adversary::enlist(drafted);
  for (uint32_t steps = 1; steps < 12; ++steps) {
    const auto interrupt = [&](const Runner& runner, const Tokens& truth) {
      const Client client(runner, "chat");
      Adversary::tell(client.get(), truth, 20);
      client.append(random_tokens(3, steps));
      const thimble_sampling sampling = exactly(20);
      must(thimble_generate(client.get(), &sampling));
      Reply reply;
      while (reply.tokens.size() < steps) reply.add(client.step());
      return reply.tokens;
    };
    Tokens truth = interrupt(plain, {});
    CHECK(interrupt(drafted, truth) == truth);
    CHECK(snapshot_of(Client(drafted, "chat").get()) == snapshot_of(Client(plain, "chat").get()));
  }
}

TEST_CASE("sessions that are stepped in turn get no drafts, until one is left") {
  const Runner runner(usual_model(), with_drafts({.sessions = 2}));
  Adversary::enlist(runner);
  const Tokens prompt = random_tokens(1);
  const thimble_sampling sampling = exactly(100);
  for (thimble_session* session : {runner.session(0), runner.session(1)}) {
    Adversary::tell(session, {}, sampling.max_tokens);
    must(thimble_prompt_tokens(session, prompt.data(), prompt.size()));
    must(thimble_generate(session, &sampling));
  }
  auto event = api::defaults<thimble_event>();
  for (size_t step = 0; step < 40; ++step) must(thimble_step(runner.session(step % 2), &event));
  CHECK(runner.statistics(1).drafted_tokens == 0);
  for (size_t step = 0; step < 10; ++step) must(thimble_step(runner.session(1), &event));
  CHECK(runner.statistics(1).drafted_tokens > 0);
}

TEST_CASE("other sessions' tokens come before drafts") {
  const Runner runner(usual_model(), with_drafts({.sessions = 8, .batch_tokens = 16}));
  Adversary::enlist(runner);
  const Tokens prompt = random_tokens(100);
  const thimble_sampling sampling = exactly(200);
  std::vector<thimble_session*> sessions;
  const auto join = [&](size_t prompt_tokens) {
    sessions.push_back(runner.session(sessions.size()));
    Adversary::tell(sessions.back(), {}, sampling.max_tokens);
    must(thimble_prompt_tokens(sessions.back(), prompt.data(), prompt_tokens));
    must(thimble_generate(sessions.back(), &sampling));
  };
  const auto drafts_in_steps = [&](uint32_t steps) {
    const uint64_t before = runner.statistics().drafted_tokens;
    std::vector events(sessions.size(), api::defaults<thimble_event>());
    while (steps-- > 0) must(thimble_step_batch(sessions.data(), sessions.size(), events.data()));
    return runner.statistics().drafted_tokens - before;
  };
  join(1);
  CHECK(drafts_in_steps(6) > 0);
  join(prompt.size());
  CHECK(drafts_in_steps(7) == 0);
  CHECK(drafts_in_steps(6) > 0);
  while (sessions.size() < 8) join(1);
  CHECK(drafts_in_steps(6) == 0);
}

}  // namespace
}  // namespace thimble::testing
