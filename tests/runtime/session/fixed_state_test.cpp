// Sessions of models with recurrent layers, sliding layers kept as rings, or shared keys.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "runtime/session/checkpoint_policy.h"
#include "runtime/session/session.h"
#include "tests/runtime/session/random_chat.h"
#include "tests/runtime/session/saving.h"

namespace thimble::testing {
namespace {

constexpr std::array kFixedStateFamilies = {"lfm2", "lfm3", "gemma3", "qwen3_5", "gemma4"};
constexpr size_t kBankBytes = 2 * kMiB;

const TinyModel& family_model(const std::string& family) {
  static std::map<std::string, TinyModel> models;
  if (!models.contains(family)) models[family] = make_tiny_model({.layers = 4, .family = family});
  return models[family];
}

uint64_t send_ids(const Client& client, std::span<const uint32_t> tokens) {
  return client.send(tokens, THIMBLE_REUSE_DEFAULT);
}

Tokens edited_at(Tokens tokens, size_t index) {
  tokens[index] = tokens[index] == 7 ? 8 : 7;
  return tokens;
}

// Whatever a program may do with a stored session between two requests.
void shuffle(const Runner& runner, std::string& id, Random& random) {
  switch (random() % 6) {
    case 0: {
      Flash flash(kBankBytes);
      must(save(Client(runner, id), flash));
      must(load(Client(runner, id += "l"), flash));
      break;
    }
    case 1:
      must(thimble_store_copy(runner.runtime(), id.c_str(), (id + "c").c_str()));
      id += "c";
      break;
    case 2:
      must(thimble_park(runner.runtime(), id.c_str(), THIMBLE_PARK_LOSSLESS));
      park_all(runner);
      break;
    case 3: {
      const Client client(runner, id);
      client.append(random_tokens(1 + random() % 50, random()));
      // Without a checkpoint it may refuse, and the next request then rewinds further.
      const int32_t code = thimble_undo(client.get()).code;
      CHECK((code == THIMBLE_OK || code == THIMBLE_ERROR_NOT_FOUND));
      break;
    }
    default: break;
  }
}

TEST_CASE("every family's chats get a cold run's replies, whatever is done between requests") {
  const std::array<thimble_config, 3> configs = {{
      {.stored_sessions = 3, .draft_tokens = THIMBLE_MAX_DRAFT_TOKENS},
      {.cache_tokens = 200, .batch_tokens = 24, .stored_sessions = 3, .checkpoints = 1},
      {.cache_type = THIMBLE_CACHE_FP16, .stored_sessions = 3, .history_tokens = 1},
  }};
  Random random(5);
  for (const std::string family : kFixedStateFamilies) {
    uint32_t rewinds = 0;
    for (const thimble_config& config : configs) {
      thimble_config plain = config;
      plain.batch_tokens = plain.draft_tokens = 0;
      plain.checkpoints = THIMBLE_NO_CHECKPOINTS;
      const Runner used(family_model(family), config);
      const Runner cold(family_model(family), plain);
      std::string id = "chat";
      Transcript chat;
      Reply reply;
      for (uint32_t request = 0; request < 16; ++request) {
        CAPTURE(family);
        CAPTURE(&config - configs.data());
        CAPTURE(request);
        if (request > 0) shuffle(used, id, random);
        change(chat, reply.text, random);
        const uint32_t tokens = 1 + random() % 40;
        const Client client(used, id);
        const uint64_t before = client.statistics().position;
        const uint64_t reused = send_exactly(client, chat, random() % 2 * tokens);
        rewinds += reused > 0 && reused % 32 == 0 && reused + 1 < before ? 1 : 0;
        reply = client.reply(seeded(tokens));

        const Client other(cold, "chat");
        other.send(chat, THIMBLE_REUSE_OFF);
        REQUIRE(reply.tokens == other.reply(seeded(tokens)).tokens);
        if (random() % 2 == 0) REQUIRE(same_bits(client.probe(1), other.probe(1)));
      }
    }
    CHECK(rewinds > 8);
  }
}

TEST_CASE("a prompt's end has a checkpoint, whatever its length and the batch") {
  for (const uint32_t batch_tokens : {1, 7, 40, 128}) {
    const Runner runner(family_model("lfm2"), {.batch_tokens = batch_tokens});
    for (uint32_t length = 127; length < 150; length += 2) {
      CAPTURE(batch_tokens);
      CAPTURE(length);
      const Tokens tokens = random_tokens(length, length);
      const uint32_t opening = length - session::kReplyOpeningTokens;
      CHECK(send_ids(Client(runner), tokens) == 0);
      CHECK(send_ids(Client(runner), edited_at(tokens, opening)) == opening / 32 * 32);
    }
  }
}

TEST_CASE("checkpoints serve the system prompt, the last two turns and a document") {
  for (const std::string family : {"qwen3_5", "gemma3"}) {
    CAPTURE(family);
    const Runner runner(family_model(family), {.cache_tokens = 500});
    const Client client(runner);
    must(thimble_pin(runner.session(), 0, 40));
    const Tokens tokens = random_tokens(350);
    for (const size_t turn_end : {100, 200, 280, 350})
      send_ids(client, std::span(tokens).first(turn_end));
    CHECK(send_ids(client, edited_at(tokens, 340)) == 320);
    CHECK(send_ids(client, edited_at(tokens, 300)) == 256);
    CHECK(send_ids(client, edited_at(tokens, 230)) == 32);
    CHECK(send_ids(client, edited_at(tokens, 235)) == 224);

    const Runner cold(family_model(family), {.cache_tokens = 500});
    must(thimble_pin(cold.session(), 0, 40));
    send_ids(Client(cold), edited_at(tokens, 235));
    CHECK(same_bits(client.probe(), Client(cold).probe()));
  }
}

TEST_CASE("the last turn of a chat that came whole has a checkpoint at its start") {
  const Runner runner(family_model("qwen3_5"));
  const Client client(runner);
  const Transcript examples = Transcript().user(random_words(150)).assistant(random_words(50, 2));
  const uint64_t turn_tokens = runner.tokenize(random_words(120, 3)).size();
  send_exactly(client, Transcript(examples).user(random_words(120, 3)), 0);
  const uint64_t end = client.statistics().position;
  const uint64_t reused = send_exactly(client, Transcript(examples).user("Another."), 0);
  CHECK(reused + turn_tokens < end);
  CHECK(reused + turn_tokens + 64 > end);
}

TEST_CASE("a full cache is rewound cheaply to a checkpoint, and an undo needs one or the ids") {
  const Tokens tokens = random_tokens(900);
  for (const uint32_t checkpoints : {2U, THIMBLE_NO_CHECKPOINTS}) {
    const Runner runner(family_model("lfm3"),
                        {.cache_tokens = 128, .history_tokens = 1, .checkpoints = checkpoints});
    const Client client(runner);
    client.send(tokens);
    CHECK(client.cache().evicted_slots > 0);
    CHECK(client.send(edited_at(tokens, 890)) == (checkpoints == 2 ? 864 : 0));
    client.append(random_tokens(60));
    CHECK(thimble_undo(client.get()).code ==
          (checkpoints == 2 ? THIMBLE_OK : THIMBLE_ERROR_NOT_FOUND));
    CHECK(client.statistics().position == (checkpoints == 2 ? 900 : 960));
  }
}

TEST_CASE("a snapshot opens with fewer checkpoints, and in a smaller cache") {
  const Tokens tokens = random_tokens(300);
  for (const std::string family : kFixedStateFamilies) {
    CAPTURE(family);
    const TinyModel& model = family_model(family);
    const Runner saver(model);
    for (const size_t turn_end : {100, 200, 300})
      send_ids(Client(saver), std::span(tokens).first(turn_end));
    Flash flash(kBankBytes);
    must(save(Client(saver), flash));
    const Logits expected = Client(saver).probe(40);

    for (const uint32_t checkpoints : {1U, THIMBLE_NO_CHECKPOINTS}) {
      const Runner loader(model, {.checkpoints = checkpoints});
      must(load(Client(loader), flash));
      CHECK(same_bits(Client(loader).probe(40), expected));
      must(load(Client(loader), flash));
      CHECK(send_ids(Client(loader), edited_at(tokens, 290)) == (checkpoints == 1 ? 256 : 0));
    }
    const Runner small(model, smallest(model));
    must(load(Client(small), flash));
    CHECK(small.statistics().load_evicted_slots > 0);
    CHECK(Client(small).reply(exactly(40)).tokens.size() == 40);
  }
}

TEST_CASE("a snapshot holds nothing of drafts, or of what the arena held before") {
  for (const std::string family : {"lfm3", "gemma4"}) {
    std::array flashes = {Flash(kBankBytes), Flash(kBankBytes)};
    for (const uint32_t used : {0, 1}) {
      const Runner runner(family_model(family), {.draft_tokens = used * THIMBLE_MAX_DRAFT_TOKENS});
      if (used == 1) runner.evaluate(random_tokens(90, 4));
      thimble_session_reset(runner.session());
      runner.reply_to(random_tokens(5), exactly(20));
      must(save(Client(runner), flashes[used]));
    }
    CHECK(flashes[0].banks == flashes[1].banks);
  }
}

// Hands a list of positions to whoever reads it, and then zeros.
class ListedCheckpoints final : public Transfer {
 public:
  ListedCheckpoints(uint64_t first, uint64_t second) : Transfer(Direction::read) {
    positions_.end()[-2] = first;
    positions_.end()[-1] = second;
  }

 private:
  Status move(std::span<uint8_t> bytes) override {
    std::ranges::fill(bytes, 0);
    if (!std::exchange(listed_, true)) std::memcpy(bytes.data(), positions_.data(), bytes.size());
    return {};
  }

  std::array<uint64_t, kMostCheckpoints> positions_{};
  bool listed_ = false;
};

TEST_CASE("checkpoints that no stream could have left are refused") {
  const Runner runner(family_model("lfm3"));
  const auto accepts = [&](uint64_t first, uint64_t second) {
    thimble_session_reset(runner.session());
    for (uint32_t round = 0; round < 10; ++round) runner.evaluate(random_tokens(10));
    ListedCheckpoints in(first, second);
    session::unwrap(runner.session()).stream().transfer_checkpoints(in);
    return in.ok();
  };
  CHECK(accepts(32, 96));
  CHECK(!accepts(32, 128));
  CHECK(!accepts(32, 70));
  CHECK(!accepts(64, 32));
  CHECK(!accepts(32, 32));
  CHECK(!accepts(32, 0));
}

TEST_CASE("a sliding layer is charged its window, and holds all of it for ever") {
  const TinyModel& model = family_model("gemma3");
  const auto with_windows = [&](uint32_t tokens) {
    return edited(model, [tokens](schema::ModelT& tables) {
      for (const auto& layer : tables.decoder->layers)
        layer->window_tokens = layer->window_tokens > 0 ? tokens : 0;
    });
  };
  const auto growth = [](const TinyModel& some) {
    return plan_of(some, {.cache_tokens = 480}).cache_bytes -
           plan_of(some, {.cache_tokens = 320}).cache_bytes;
  };
  CHECK(growth(with_windows(33)) == growth(with_windows(200)));
  CHECK(growth(with_windows(33)) * 3 < growth(with_windows(0)) * 2);

  for (const uint32_t window : {1, 33, 34, 100}) {
    CAPTURE(window);
    const TinyModel sliding = with_windows(window);
    const Runner runner(sliding, smallest(sliding));
    runner.evaluate(random_tokens(609));
    CHECK(runner.cache().folds > 0);
    const std::vector<thimble_slot> slots = runner.slots(0, 0);
    CHECK(slots.size() == 1 + round_up(std::max(window - 1, 1U), 32U));
    CHECK(slots.front().position + slots.size() == 609);
    CHECK(runner.cache(0).evicted_slots == 0);
    uint64_t bytes = 0;
    for (uint32_t layer = 0; layer < 4; ++layer) bytes += runner.cache(layer).bytes;
    CHECK(runner.cache().bytes == bytes);
  }
}

TEST_CASE("a loaded session's rings report what they did when it was saved") {
  const Runner runner(family_model("gemma3"));
  const Client saved(runner);
  send_ids(saved, random_tokens(300));
  Flash flash(kBankBytes);
  must(save(saved, flash));
  const uint64_t saved_bytes = saved.cache().saved_bytes;
  must(load(saved, flash));
  CHECK(saved.cache().saved_bytes == saved_bytes);
}

TEST_CASE("checkpoints cost the least budget nothing, and come before a long cache") {
  CHECK(plan_of(usual_model(), {.checkpoints = 5}).checkpoints == 0);
  const TinyModel& model = family_model("qwen3_5");
  const thimble_plan usual = plan_of(model, {});
  const thimble_plan none = plan_of(model, {.checkpoints = THIMBLE_NO_CHECKPOINTS});
  CHECK(usual.checkpoints == 3);
  CHECK(none.checkpoints == 0);
  CHECK(usual.minimum_bytes == none.minimum_bytes);
  CHECK(usual.cache_bytes == none.cache_bytes);
  CHECK(plan_of(model, {.budget_bytes = none.minimum_bytes}).checkpoints == 0);
  CHECK(plan_of(model, {.budget_bytes = usual.arena_bytes}).checkpoints == 3);
  CHECK(plan_of(model, {.cache_bytes = plan_of(model, {.cache_tokens = 128}).cache_bytes})
            .checkpoints == 3);

  const thimble_file file = model.file();
  const thimble_config many = sized({.checkpoints = THIMBLE_MAX_CHECKPOINTS + 1});
  auto plan = api::defaults<thimble_plan>();
  CHECK(thimble_plan_memory(&file, &many, &plan).code == THIMBLE_ERROR_LIMIT);
}

TEST_CASE("a model with no attention runs for ever, and is stored and rewound") {
  const TinyModel model = edited(family_model("lfm2"), [](schema::ModelT& tables) {
    std::erase_if(tables.decoder->layers,
                  [](const auto& layer) { return layer->short_convolution == nullptr; });
  });
  const Runner runner(model, {.stored_sessions = 2});
  const Tokens tokens = random_tokens(700);
  send_ids(Client(runner, "a"), std::span(tokens).first(200));
  CHECK(send_ids(Client(runner, "a"), std::span(tokens).first(190)) == 160);
  send_ids(Client(runner, "a"), tokens);
  Flash flash(kBankBytes);
  must(save(Client(runner, "a"), flash));
  must(load(Client(runner, "a"), flash));
  send_ids(Client(runner, "b"), tokens);
  CHECK(Client(runner, "a").cache().slots == 0);
  CHECK(same_bits(Client(runner, "a").probe(), Client(runner, "b").probe()));
}

}  // namespace
}  // namespace thimble::testing
