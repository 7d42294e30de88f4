#include "runtime/sampling/json_schema/constraint.h"

#include <doctest/doctest.h>

#include <random>

#include "format/model_file.h"
#include "format/text_tables.h"
#include "tests/runtime/sampling/json_schema/compiled.h"
#include "tests/runtime/session/client.h"
#include "tests/support/tiny_tokenizer.h"

namespace thimble::testing {
namespace {

const thimble_config kWithSchemas = {.sessions = 2, .schema_bytes = 16384};

thimble_status constrain(thimble_session* session, std::string_view schema) {
  return thimble_constrain(session, schema.data(), schema.size(), nullptr);
}

thimble_sampling warm(uint64_t seed, uint32_t tokens = 120) {
  return sized_sampling({.max_tokens = tokens, .temperature = 1, .seed = seed});
}

// The tiny tokenizer's merged tokens, rewritten to straddle the parts of JSON as real ones do.
TinyModel with_straddling_tokens() {
  return edited(usual_model(), [](schema::ModelT& model) {
    const std::vector<std::string> pieces = {
        "\":",   "\",",  "\"}",     "{\"",      "\":\"", "\",\"", "\"]",   "],",    "},",     "[[",
        "\\n",   "\\\"", "\\u00",   "e9",       "é",     "aé",    "\xC3x", "a\xC3", "\xA9\"", "ab",
        "abc",   "abcd", "name",    "next\":{", "true",  "null,", "12",    "0.25",  "-10",    "0,0",
        "\n   ", " \"",  " enough", "k\":1",    "\"a",   "x\n",   " A",    " Ab",   "Ab",     "AB",
        "-0",    "éé",   " é",      "ad",       "cab",   "1999"};
    auto& tokenizer = *model.tokenizer;
    constexpr uint32_t kFirst = kTinyFirstByteToken + 256;
    tokenizer.token_bytes.resize(tokenizer.token_starts[kFirst]);
    for (uint32_t token = kFirst; token + 1 < tokenizer.token_starts.size(); ++token) {
      const std::string text = token - kFirst < pieces.size() ? pieces[token - kFirst] : "";
      tokenizer.token_bytes.insert(tokenizer.token_bytes.end(), text.begin(), text.end());
      tokenizer.token_starts[token + 1] = static_cast<uint32_t>(tokenizer.token_bytes.size());
    }
  });
}

void check_masks() {
  const TinyModel tiny = with_straddling_tokens();
  const auto file = ModelFile::open(tiny.bytes.data(), tiny.bytes.size());
  REQUIRE(file.ok());
  const schema::Model& model = file->model();
  const uint32_t vocabulary = model.decoder()->vocabulary();
  std::vector<uint8_t> classes(vocabulary);
  json_schema::Constraint::Scratch scratch;
  std::mt19937 random(2);

  for (const std::string& schema : kVariedSchemas) {
    CAPTURE(schema);
    const Compiled compiled(schema);
    json_schema::Constraint constraint(compiled.grammar(), model, classes.data(), &scratch);
    sampling::TokenFilter& filter = constraint;
    for (int walk = 0; walk < 8; ++walk) {
      filter.restart();
      for (std::string text; text.size() < 60;) {
        CAPTURE(text);
        Logits logits(vocabulary);
        const uint32_t left = filter.mask(logits);
        CHECK(left == std::ranges::count(logits, 0));
        CHECK((logits[kTinyTurnEnd] == 0) == compiled.accepts(text));
        CHECK(logits[kTinyTurnStart] == sampling::kMaskedLogit);
        json_schema::Paths paths;
        compiled.follow(text, paths);
        const bool opens_string = paths.plain_room(compiled.grammar()).quote_opens;
        Tokens choices;
        for (uint32_t token = kTinyFirstByteToken; token < vocabulary; ++token) {
          const std::string piece(token_text(*model.tokenizer(), token));
          const bool fits = !piece.empty() && compiled.may_start(text + piece) &&
                            !(opens_string && piece.size() > 1 && piece[0] == '"' &&
                              piece.find_first_of(",:]}") == 1);
          if ((logits[token] == 0) != fits) FAIL("wrong for ", piece);
          if (fits) choices.insert(choices.end(), piece.size() > 1 ? 20 : 1, token);
        }
        const uint32_t token = choices.at(random() % choices.size());
        text += token_text(*model.tokenizer(), token);
        if (filter.take(token)) break;
      }
    }
  }
}

TEST_CASE("the mask leaves exactly the tokens whose bytes the grammar takes") { check_masks(); }

TEST_CASE("a token that looks like the end of a string does not begin one") {
  const TinyModel tiny = with_straddling_tokens();
  const auto file = ModelFile::open(tiny.bytes.data(), tiny.bytes.size());
  std::vector<uint8_t> classes(file->decoder().vocabulary());
  json_schema::Constraint::Scratch scratch;
  const Compiled compiled(R"({"items":{"type":"string"}})");
  json_schema::Constraint constraint(compiled.grammar(), file->model(), classes.data(), &scratch);
  sampling::TokenFilter& filter = constraint;
  const auto leaves_quote_and_comma_after = [&](char byte) {
    filter.take(kTinyFirstByteToken + static_cast<uint8_t>(byte));
    Logits logits(classes.size());
    filter.mask(logits);
    return logits[kTinyFirstByteToken + 256 + 1] == 0;
  };
  filter.restart();
  CHECK(!leaves_quote_and_comma_after('['));
  CHECK(leaves_quote_and_comma_after('"'));
  CHECK(leaves_quote_and_comma_after(','));
}

TEST_CASE("a schema that was compiled apart holds a session as its text would") {
  const Runner runner(usual_model(), {.schema_bytes = 1024});
  constexpr std::string_view kSchema = R"({"pattern":"^[a-f]{9}$","$dynamicRef":"#"})";
  std::vector<uint64_t> buffer(1024);
  auto report = api::defaults<thimble_schema_report>();
  auto options = api::defaults<thimble_schema_options>();
  const auto compile = [&] {
    return thimble_schema_compile(kSchema.data(), kSchema.size(), &options, buffer.data(), 8192,
                                  &report)
        .code;
  };
  CHECK(compile() == THIMBLE_ERROR_UNSUPPORTED);
  options.lenient = true;
  REQUIRE(compile() == THIMBLE_OK);
  const auto hand_over = [&](size_t bytes) {
    return thimble_constrain_compiled(runner.session(), buffer.data(), bytes).code;
  };
  CHECK(hand_over(report.schema_bytes - 1) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(hand_over(1032) == THIMBLE_ERROR_LIMIT);
  REQUIRE(hand_over(report.schema_bytes) == THIMBLE_OK);
  buffer.assign(buffer.size(), 0);
  const Reply reply = runner.chat({user_says("Say.")}, warm(1));
  CHECK(reply.finish == THIMBLE_FINISH_STOP_TOKEN);
  thimble_session_reset(runner.session());
  must(constrain(runner.session(), R"({"pattern":"^[a-f]{9}$"})"));
  CHECK(runner.chat({user_says("Say.")}, warm(1)) == reply);
}

TEST_CASE("a reply fits its schema, or says that it was cut") {
  const Runner runner(usual_model(), kWithSchemas);
  std::array<uint32_t, 2> counts{};
  for (const std::string& schema : kVariedSchemas) {
    const Compiled compiled(schema);
    must(constrain(runner.session(), schema));
    for (uint64_t seed = 0; seed < 6; ++seed) {
      thimble_session_reset(runner.session());
      const Reply reply = runner.chat({user_says("Say.")}, warm(seed, seed == 0 ? 2 : 120));
      const bool cut = reply.finish == THIMBLE_FINISH_LENGTH;
      CHECK((cut || reply.finish == THIMBLE_FINISH_STOP_TOKEN));
      CHECK_MESSAGE((cut || compiled.accepts(reply.text)), reply.text);
      ++counts[cut ? 1 : 0];
    }
  }
  CHECK(counts[0] > 20);
  CHECK(counts[1] > 5);
  CHECK(runner.stayed_in_arena());
}

TEST_CASE("a schema waits for its trigger, which also stands in for a stop token") {
  const Reply free = Runner(usual_model()).chat({user_says("Say.")}, warm(1, 6));
  REQUIRE(std::ranges::count(free.tokens, free.tokens[5]) == 1);
  const TinyModel stopping =
      edited(usual_model(), [&](schema::ModelT& model) { model.stop_tokens = {free.tokens[5]}; });
  for (const auto& [model, trigger] :
       {std::pair{&usual_model(), free.tokens[5]}, {&stopping, kTinyTurnStart}}) {
    const Runner runner(*model, kWithSchemas);
    must(constrain(runner.session(), R"({"const":"a"})"));
    thimble_sampling sampling = warm(1);
    sampling.schema_trigger = &trigger;
    const Reply reply = runner.chat({user_says("Say.")}, sampling);
    CHECK(std::equal(free.tokens.begin(), free.tokens.end() - 1, reply.tokens.begin()));
    CHECK(reply.tokens.at(5) == trigger);
    CHECK(reply.text.ends_with(R"("a")"));
    CHECK(reply.finish == THIMBLE_FINISH_STOP_TOKEN);

    const uint32_t outside = TinyShape{}.vocabulary;
    sampling.schema_trigger = &outside;
    CHECK(thimble_generate(runner.session(), &sampling).code == THIMBLE_ERROR_INVALID_ARGUMENT);
  }
}

TEST_CASE("a value that ends on the last token allowed is not cut") {
  const Runner runner(usual_model(), kWithSchemas);
  must(constrain(runner.session(), R"({"const":"a"})"));
  const Reply whole = runner.chat({user_says("Say.")}, warm(1));
  thimble_session_reset(runner.session());
  CHECK(runner.chat({user_says("Say.")}, warm(1, static_cast<uint32_t>(whole.tokens.size()))) ==
        whole);
}

TEST_CASE("sessions in one batch keep their own schemas, and give the tokens they would alone") {
  const Runner runner(usual_model(), kWithSchemas);
  const std::array sessions = {runner.session(0), runner.session(1)};
  const thimble_message question = user_says("Say.");
  const thimble_sampling sampling = warm(4);
  std::array<Reply, 2> alone;
  for (size_t i = 0; i < 2; ++i) {
    must(constrain(runner.session(), kVariedSchemas[6 + i]));
    alone[i] = runner.chat({question}, sampling);
    thimble_session_reset(runner.session());
  }
  for (size_t i = 0; i < 2; ++i) {
    must(constrain(sessions[i], kVariedSchemas[6 + i]));
    must(thimble_prompt_chat(sessions[i], &question, 1));
    must(thimble_generate(sessions[i], &sampling));
  }
  std::array<Reply, 2> together;
  for (bool busy = true; busy;) {
    std::array events = {api::defaults<thimble_event>(), api::defaults<thimble_event>()};
    must(thimble_step_batch(sessions.data(), sessions.size(), events.data()));
    for (size_t i = 0; i < 2; ++i) together[i].add(events[i]);
    busy = events[0].state != THIMBLE_STATE_IDLE || events[1].state != THIMBLE_STATE_IDLE;
  }
  CHECK(together == alone);
}

TEST_CASE("a constraint is lifted by null, by a refusal, and by closing") {
  const Runner runner(usual_model(), {.cache_tokens = 160, .store = true, .schema_bytes = 4096});
  const auto is_held = [](const Client& client) {
    client.send(Transcript().user("Say."));
    return client.reply(warm(1)).text.ends_with("null");
  };
  constexpr std::string_view kNull = R"({"type":"null"})";
  {
    const Client client(runner, "a");
    must(constrain(client.get(), kNull));
    CHECK(is_held(client));
    must(constrain(client.get(), {}));
    CHECK(!is_held(client));
    must(constrain(client.get(), kNull));
    CHECK(constrain(client.get(), R"({"pattern":"(a"})").code == THIMBLE_ERROR_UNSUPPORTED);
    CHECK(!is_held(client));
    must(constrain(client.get(), kNull));
  }
  CHECK(!is_held(Client(runner, "a")));
}

TEST_CASE("misuse is refused") {
  const Runner unplanned(usual_model());
  CHECK(constrain(unplanned.session(), "{}").code == THIMBLE_ERROR_WRONG_STATE);
  CHECK_THROWS(plan_of(usual_model(), {.schema_bytes = THIMBLE_MAX_SCHEMA_BYTES + 1}));

  const Runner runner(usual_model(), kWithSchemas);
  must(constrain(runner.session(), "{}"));
  const Tokens prompt = random_tokens(3);
  must(thimble_prompt_tokens(runner.session(), prompt.data(), prompt.size()));
  const char* stop = "}";
  thimble_sampling sampling = sized_sampling({.stop_strings = &stop, .stop_string_count = 1});
  CHECK(thimble_generate(runner.session(), &sampling).code == THIMBLE_ERROR_INVALID_ARGUMENT);
  sampling.stop_string_count = 0;
  must(thimble_generate(runner.session(), &sampling));
  CHECK(constrain(runner.session(), "{}").code == THIMBLE_ERROR_WRONG_STATE);

  alignas(8) std::array<char, 512> scratch{};
  CHECK(thimble_schema_check("{}", 2, &scratch[1], 511, nullptr).code == THIMBLE_ERROR_MISALIGNED);
}

}  // namespace
}  // namespace thimble::testing
