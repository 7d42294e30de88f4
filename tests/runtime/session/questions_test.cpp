// Questions of a text, in a temporary fork.
#include <doctest/doctest.h>

#include <array>
#include <string>

#include "tests/runtime/session/client.h"
#include "tests/runtime/session/random_chat.h"
#include "tests/support/importance.h"

namespace thimble::testing {
namespace {

constexpr std::array kQuestionedFamilies = {"llama", "lfm2", "lfm3", "gemma3", "qwen3_5", "gemma4"};

TinyModel questioned_model(const char* family) {
  const TinyModel model = make_tiny_model({.layers = 4, .family = family});
  const std::string_view name = family;
  return name == "llama" || name == "gemma3" ? edited(model, add_importance) : model;
}

thimble_status put_question(const Client& client, const Tokens& tokens, int32_t view) {
  return thimble_prompt_question_tokens(client.get(), tokens.data(), tokens.size(), view);
}

Logits predicted_logits(const Client& client) {
  Logits logits(TinyShape{}.vocabulary);
  must(thimble_predict(client.get(), logits.data()));
  return logits;
}

Logits question_logits(const Client& client, const Tokens& question, int32_t view) {
  must(put_question(client, question, view));
  return predicted_logits(client);
}

TEST_CASE("questions of either view leave every family's text as it was, to the bit") {
  for (const char* family : kQuestionedFamilies) {
    CAPTURE(family);
    const TinyModel model = questioned_model(family);
    const thimble_config config = {
        .cache_tokens = 1, .draft_tokens = THIMBLE_MAX_DRAFT_TOKENS, .question_tokens = 40};
    const Runner asked_runner(model, config);
    const Runner quiet_runner(model, config);
    const Client asked(asked_runner);
    const Client quiet(quiet_runner);
    uint32_t round = 0;
    // The forks start at a page's first slot, at its last, and between.
    for (const uint32_t length : {2, 31, 31, 1, 70, 150, 45}) {
      const Tokens lines = random_tokens(length, ++round);
      asked.append(lines);
      quiet.append(lines);
      const Tokens question = random_tokens(round == 5 ? 230 : 9 * round, 50 + round);
      must(put_question(asked, question, static_cast<int32_t>(round % 2)));
      asked.reply(seeded(12));
      must(put_question(asked, question, static_cast<int32_t>(1 - round % 2)));
      if (round % 3 == 0) {
        asked.step();
        thimble_cancel(asked.get());
        asked.finish();
      } else {
        predicted_logits(asked);  // The next prompt has to end this one.
      }
    }
    asked.append(random_tokens(3, 9));
    quiet.append(random_tokens(3, 9));
    CHECK(quiet.cache().evicted_slots > 0);
    CHECK(asked.statistics().position == quiet.statistics().position);
    CHECK(same_bits(asked.probe(), quiet.probe()));
  }
}

TEST_CASE("a question follows the text, or stands alone, as a prompt would") {
  for (const char* family : kQuestionedFamilies) {
    CAPTURE(family);
    const TinyModel model = questioned_model(family);
    const thimble_config config = {.cache_type = THIMBLE_CACHE_FP16, .question_tokens = 64};
    const Runner runner(model, config);
    const Runner plain_runner(model, config);
    const Client client(runner);
    const Client plain(plain_runner);
    const Tokens text = random_tokens(45, 1);
    const Tokens question = random_tokens(50, 2);
    const auto plain_logits = [&] {
      must(thimble_prompt_tokens(plain.get(), question.data(), question.size()));
      return predicted_logits(plain);
    };
    const Logits fresh = plain_logits();
    thimble_session_reset(plain.get());
    plain.append(text);
    const Logits appended = plain_logits();
    const double apart = mean_kl(fresh, appended);

    client.append(text);
    const Logits alone = question_logits(client, question, THIMBLE_QUESTION_ALONE);
    CHECK(mean_kl(fresh, alone) < apart / 100);
    CHECK(mean_kl(appended, question_logits(client, question, THIMBLE_QUESTION_AFTER_SEQUENCE)) <
          apart / 100);
    client.append(random_tokens(30, 3));
    CHECK(same_bits(alone, question_logits(client, question, THIMBLE_QUESTION_ALONE)));
  }
}

TEST_CASE("a question of question_tokens keeps its middle, however long the reply") {
  // With one layer, a token that has been evicted leaves no trace in the others.
  const TinyModel one_layer = make_tiny_model({.layers = 1});
  const auto sees_middle = [&](uint32_t question_tokens) {
    const Runner runner(one_layer, {.question_tokens = question_tokens});
    const Client client(runner);
    client.append(random_tokens(33, 1));
    const auto last_logits = [&](const Tokens& question) {
      question_logits(client, question, THIMBLE_QUESTION_AFTER_SEQUENCE);
      const Logits all = client.probe(200);
      return Logits(all.end() - TinyShape{}.vocabulary, all.end());
    };
    Tokens question = random_tokens(200, 2);
    const Logits before = last_logits(question);
    question[150] = question[150] == 7 ? 8 : 7;
    return !same_bits(before, last_logits(question));
  };
  CHECK(sees_middle(200));
  CHECK_FALSE(sees_middle(100));
}

TEST_CASE("a question that cannot be put is refused, and says why") {
  const TinyModel model = questioned_model("llama");
  const Tokens question = random_tokens(5, 1);
  const auto code_of = [&](const Client& client, const Tokens& tokens, int32_t view = 0) {
    return put_question(client, tokens, view).code;
  };
  const Runner roomless(model, {});
  CHECK(code_of(Client(roomless), question) == THIMBLE_ERROR_UNSUPPORTED);

  const Runner runner(model, {.question_tokens = 1});
  const Client client(runner);
  CHECK(code_of(client, question) == THIMBLE_ERROR_WRONG_STATE);
  client.append(question);
  CHECK(code_of(client, {}) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(code_of(client, {UINT32_MAX}) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(code_of(client, question, 2) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(code_of(client, question) == THIMBLE_OK);
  CHECK(code_of(client, question) == THIMBLE_ERROR_WRONG_STATE);
  thimble_session_reset(client.get());
}

}  // namespace
}  // namespace thimble::testing
