// A prompt gets the logits of a fresh start, whatever came before.
#include <doctest/doctest.h>

#include "tests/runtime/models/vision/scene.h"
#include "tests/runtime/session/random_chat.h"
#include "tests/runtime/session/saving.h"

namespace thimble::testing {
namespace {

TEST_CASE("random chats get a fresh start's replies, through edits, retries, eviction and saving") {
  const std::array<thimble_config, 6> configs = {{
      {},
      {.cache_tokens = 200, .batch_tokens = 24},
      {.cache_tokens = 300, .cache_type = THIMBLE_CACHE_FP16, .policy = THIMBLE_POLICY_MAX},
      {.cache_tokens = 260, .stored_sessions = 2},
      {.batch_tokens = 8, .history_tokens = 1},
      {.evict_ratio = 0.2F},
  }};
  uint32_t rewinds = 0;
  uint32_t refreshes = 0;
  Random random(3);
  for (const thimble_config& config : configs) {
    const TinyModel& model = (&config - configs.data()) % 2 == 0 ? usual_model() : learned_model();
    const Runner used(model, config);
    const Runner fresh(model, config);
    const auto open = [&](const Runner& runner) {
      return config.stored_sessions > 0 ? Client(runner, "chat") : Client(runner);
    };
    Transcript chat;
    Reply reply;
    for (uint32_t request = 0; request < 60; ++request) {
      CAPTURE(&config - configs.data());
      CAPTURE(request);
      change(chat, reply.text, random);
      const Client client = open(used);
      if (random() % 12 == 0) client.send(Transcript(chat).user("Cheap."));
      if (random() % 6 == 0) {
        Flash flash;
        must(save(client, flash));
        must(load(client, flash));
      }
      const uint32_t tokens = 1 + random() % (random() % 4 == 0 ? 200 : 20);
      const uint64_t before = client.statistics().position;
      const uint64_t reused = send_exactly(client, chat, random() % 2 * tokens);
      const uint64_t computed = client.statistics().computed_tokens;
      reply = client.reply(seeded(tokens));
      rewinds += reused > 0 && reused + 1 < before ? 1 : 0;
      refreshes += client.statistics().computed_tokens > computed + tokens ? 1 : 0;

      const Client other = open(fresh);
      other.send(chat, THIMBLE_REUSE_OFF);
      REQUIRE(reply.tokens == other.reply(seeded(tokens)).tokens);
      if (random() % 4 == 0) REQUIRE(same_bits(client.probe(1), other.probe(1)));
    }
  }
  CHECK(rewinds > 50);
  CHECK(refreshes > 2);
}

TEST_CASE("a rewind to any page, under any pinned prefix, gives the same bits through eviction") {
  const thimble_config config = {.cache_tokens = 330};
  const Tokens first = random_tokens(340);
  for (const uint32_t pinned : {4, 32, 45}) {
    for (size_t common = 64; common < first.size(); common += 37) {
      Tokens second(first.begin(), first.begin() + static_cast<ptrdiff_t>(common));
      second.push_back(0);
      const TinyModel& model = common % 2 == 0 ? usual_model() : learned_model();
      const Runner used(model, config);
      const Runner fresh(model, config);
      for (const Runner* runner : {&used, &fresh}) must(thimble_pin(runner->session(), 0, pinned));
      Client(used).send(first);
      CHECK(Client(used).send(second, THIMBLE_REUSE_DEFAULT) == common - common % 32);
      Client(fresh).send(second);
      CHECK(same_bits(Client(used).probe(500), Client(fresh).probe(500)));
      CHECK(used.cache().evicted_slots > 0);
    }
  }
}

TEST_CASE("pins before an edit stay, though the stream is computed afresh") {
  const Runner runner(usual_model(), {.cache_tokens = 128});
  must(thimble_pin(runner.session(), 100, 7));
  Tokens tokens = random_tokens(600);
  Client(runner).send(tokens);
  tokens[500] = 0;
  CHECK(Client(runner).send(tokens, THIMBLE_REUSE_DEFAULT) == 0);
  CHECK(std::ranges::count_if(runner.slots(0, 0), &thimble_slot::pinned) == 4 + 7);
}

TEST_CASE("an undone turn leaves no trace, even in a cache that has evicted") {
  for (const size_t bytes : {90, 400}) {
    const std::string words = random_words(bytes);
    const Runner undone(usual_model(), {.cache_tokens = 200});
    const Runner plain(usual_model(), {.cache_tokens = 200});
    for (const Runner* runner : {&undone, &plain}) runner->chat({user_says(words)}, seeded(9));
    undone.chat({user_says("Never mind.")}, seeded(30));
    must(thimble_undo(undone.session()));
    CHECK(undone.chat({user_says(words)}, seeded(150)).tokens ==
          plain.chat({user_says(words)}, seeded(150)).tokens);
    CHECK(same_bits(Client(undone).probe(), Client(plain).probe()));
  }
}

TEST_CASE("a cancel while scores are refreshed keeps the reply so far") {
  const Runner runner(usual_model(), {.cache_tokens = 200, .batch_tokens = 16});
  const Client client(runner);
  const Tokens tokens = random_tokens(150);
  client.send(tokens);
  CHECK(client.send(std::span(tokens).first(140), THIMBLE_REUSE_DEFAULT) == 128);
  const thimble_sampling sampling = exactly(400);
  must(thimble_generate(client.get(), &sampling));
  while (client.step().state == THIMBLE_STATE_REPLYING) {
  }
  const uint64_t position = client.statistics().position;
  thimble_cancel(client.get());
  CHECK(client.finish().finish == THIMBLE_FINISH_CANCELLED);
  CHECK(client.statistics().position == position);
}

TEST_CASE("a second question about a picture is rewound only if its reply is known to fit") {
  const Scene scene(1);
  const std::array images = {scene.image()};
  const std::string words = random_words(50);
  const std::string second = words + " And now?";
  const thimble_message message = showing(images, second);
  for (const uint32_t reply_tokens : {0, 20, 5000}) {
    const Runner used(usual_vision_model());
    const Runner fresh(usual_vision_model());
    Viewer(used).show(showing(images, words));
    const uint64_t reused = Viewer(used).send_whole(
        {.messages = &message, .message_count = 1, .reply_tokens = reply_tokens});
    CHECK((reused > kTileTokens) == (reply_tokens == 20));
    Viewer(fresh).show(message);
    CHECK(same_bits(Viewer(used).predict(), Viewer(fresh).predict()));
  }
}

TEST_CASE("a system prompt is shared only within its scope") {
  const Runner runner(usual_model(), {.store = true});
  const Transcript chat = Transcript().system(random_words(80)).user("Hello.");
  CHECK(send_exactly(Client(runner, "a"), chat, 0, 1) == 0);
  CHECK(send_exactly(Client(runner, "b"), chat, 0, 2) == 0);
  CHECK(send_exactly(Client(runner, "c"), chat, 0, 1) > 60);
}

TEST_CASE("a store opens a second session only when each gets 2,048 tokens") {
  const TinyModel model = make_tiny_model({.context_tokens = 8192});
  const uint64_t least = plan_of(model, {.store = true}).minimum_bytes;
  // A plan counts INT4 values. This is its figure for a cache that keeps 2,048 as INT8.
  const uint32_t int8_tokens = plan_of(model, {.cache_tokens = 2048}).cache_tokens;
  CHECK(int8_tokens >= 2048);
  uint32_t most_sessions = 0;
  for (uint64_t budget = least; budget < least + 3'500'000; budget += 170'000) {
    const thimble_plan plan = plan_of(model, {.budget_bytes = budget, .store = true});
    CHECK((plan.sessions == 1 || plan.cache_tokens >= int8_tokens));
    CHECK(plan.sessions >= most_sessions);
    most_sessions = plan.sessions;
  }
  CHECK(most_sessions == 4);
}

}  // namespace
}  // namespace thimble::testing
