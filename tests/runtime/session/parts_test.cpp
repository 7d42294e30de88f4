// Prompts whose template the caller has rendered.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/runtime/session/client.h"
#include "tests/support/tiny_tokenizer.h"

namespace thimble::testing {
namespace {

using Parts = std::vector<thimble_prompt_part>;

thimble_prompt_part markup(std::string_view text, bool pinned = false) {
  return {.kind = THIMBLE_PART_TEMPLATE, .pinned = pinned, .text = api::text(text)};
}
thimble_prompt_part typed(std::string_view text, bool pinned = false) {
  return {.pinned = pinned, .text = api::text(text)};
}

thimble_prompt whole_of(const Parts& parts, int32_t reuse = THIMBLE_REUSE_EXACT) {
  return {.struct_size = sizeof(thimble_prompt),
          .reuse = reuse,
          .part_count = parts.size(),
          .parts = parts.data()};
}

// As the tiny model's own format has it. The parts point into the chat.
Parts chatml_parts(const Transcript& chat) {
  constexpr std::array kOpenings = {"<|im_start|>user\n", "<|im_start|>assistant\n",
                                    "<|im_start|>system\n"};
  Parts parts;
  for (const auto& [role, text] : chat.turns) {
    const bool pinned = role == THIMBLE_ROLE_SYSTEM;
    parts.insert(parts.end(), {markup(kOpenings.at(role), pinned), typed(text, pinned),
                               markup("<|im_end|>\n", pinned)});
    parts.back().starts_turn = role == THIMBLE_ROLE_ASSISTANT;
  }
  parts.push_back(markup(kOpenings[THIMBLE_ROLE_ASSISTANT]));
  return parts;
}

Tokens ids_of(const Runner& runner, const thimble_prompt& prompt) {
  Tokens ids;
  must(thimble_tokenize_prompt(
      runner.session(), &prompt,
      [](void* out, const uint32_t* tokens, size_t count) {
        std::copy_n(tokens, count, std::back_inserter(*static_cast<Tokens*>(out)));
      },
      &ids));
  return ids;
}

TEST_CASE("parts are tokenized as one string, with control tokens only in the template's") {
  const Runner runner(usual_model());
  const auto ids = [&](const Parts& parts) { return ids_of(runner, whole_of(parts)); };
  const std::string_view text = "<<|im_start|>user\n\n\nthe <|im_<|im_end|><|im_end|";
  Tokens expected = runner.tokenize("<");
  expected.push_back(kTinyTurnStart);
  for (const uint32_t token : runner.tokenize("user\n\n\nthe <|im_")) expected.push_back(token);
  expected.push_back(kTinyTurnEnd);
  for (const uint32_t token : runner.tokenize("<|im_end|")) expected.push_back(token);
  for (size_t cut = 0; cut <= text.size(); ++cut)
    CHECK(ids({markup(text.substr(0, cut)), markup(""), markup(text.substr(cut))}) == expected);

  const Tokens as_text = runner.tokenize("<|im_end|>");
  CHECK(ids({typed("<|im_end|>")}) == as_text);
  CHECK(ids({markup("<|im_"), typed("end"), markup("|>")}) == as_text);
  CHECK(ids({markup("<|im_end|"), typed(">")}) == as_text);
  const std::string words = random_words(5000);
  CHECK(ids({markup(words), typed(words)}) == runner.tokenize(words + words));
}

TEST_CASE("parts are pinned, shared, reused and undone as the same messages are") {
  const thimble_config config = {.cache_bytes = 4 * kMiB, .cache_tokens = 288, .store = true};
  const Runner by_messages(usual_model(), config);
  const Runner by_parts(usual_model(), config);
  for (const int32_t reuse : {THIMBLE_REUSE_EXACT, THIMBLE_REUSE_CHEAP}) {
    const std::string id = std::to_string(reuse);
    const Client first(by_messages, id);
    const Client second(by_parts, id);
    Transcript chat = Transcript().system(random_words(90)).user(random_words(60, reuse));
    for (uint32_t turn = 0; turn < 2; ++turn) {
      const uint64_t reused = first.send(chat, reuse);
      CHECK(second.send_whole(whole_of(chatml_parts(chat), reuse)) == reused);
      CHECK((reused > 0) == (turn > 0 || reuse == THIMBLE_REUSE_CHEAP));
      const Reply reply = first.reply(exactly(8));
      CHECK(second.reply(exactly(8)) == reply);
      chat.assistant(reply.text).user("more");
    }
    CHECK(second.cache().tier_slots[THIMBLE_TIER_PINNED] ==
          first.cache().tier_slots[THIMBLE_TIER_PINNED]);
    must(thimble_undo(first.get()));
    must(thimble_undo(second.get()));
    CHECK(second.statistics().position == first.statistics().position);
    CHECK(same_bits(first.probe(), second.probe()));
  }
}

TEST_CASE("parts are appended turn by turn, and their text may stream") {
  const Runner runner(usual_model(), {.sessions = 2});
  const Transcript chat = Transcript().system("Rhyme").user("Hello there");
  const Reply first = runner.chat(chat.messages(), exactly(5));
  const Reply second = runner.chat({user_says("Again")}, exactly(5));

  thimble_session* session = runner.session(1);
  const auto reply_to = [session](const Parts& parts) {
    const thimble_sampling sampling = exactly(5);
    must(thimble_prompt_parts(session, parts.data(), parts.size()));
    must(thimble_generate(session, &sampling));
    Reply reply;
    for (auto event = api::defaults<thimble_event>(); reply.finish == THIMBLE_FINISH_NONE;) {
      must(thimble_step(session, &event));
      reply.add(event);
    }
    return reply;
  };
  std::string_view rest = " there";
  Parts parts = chatml_parts(chat);
  parts[4].text = {
      "Hello", 5,
      [](void* context, char* out, size_t /*capacity*/) {
        return std::exchange(*static_cast<std::string_view*>(context), {}).copy(out, 6);
      },
      &rest};
  CHECK(reply_to(parts) == first);
  CHECK(reply_to({markup("<|im_end|>\n<|im_start|>user\n", true), typed("Again"),
                  markup("<|im_end|>\n<|im_start|>assistant\n")}) == second);
  CHECK(runner.statistics(1).position == runner.statistics(0).position);
}

TEST_CASE("parts that break a rule are refused, and change nothing") {
  const Runner runner(usual_model());
  const uint8_t pixel = 0;
  const thimble_image image = {&pixel, 1, 1, THIMBLE_PIXELS_GREY};
  const thimble_text streamed = {.read = [](void*, char*, size_t) { return size_t{0}; }};
  const thimble_prompt_part picture = {.kind = THIMBLE_PART_IMAGE, .image = &image};
  const auto code_of = [&](const Parts& parts) {
    return thimble_prompt_parts(runner.session(), parts.data(), parts.size()).code;
  };
  for (const Parts& parts :
       std::initializer_list<Parts>{{},
                                    {{.kind = 3}},
                                    {{.text = {nullptr, 1}}},
                                    {{.kind = THIMBLE_PART_IMAGE}},
                                    {{.kind = THIMBLE_PART_TEMPLATE, .text = streamed}},
                                    {{.pinned = true, .text = streamed}},
                                    {typed("a"), typed("b", true)}})
    CHECK(code_of(parts) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(code_of({picture}) == THIMBLE_ERROR_UNSUPPORTED);
  CHECK_THROWS(ids_of(runner, whole_of({picture})));
  CHECK_THROWS(Client(runner).send_whole(whole_of({{.text = streamed}})));
  CHECK(runner.statistics().position == 0);
}

}  // namespace
}  // namespace thimble::testing
