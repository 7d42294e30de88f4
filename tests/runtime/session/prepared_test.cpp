// A prepared prompt gives what the prompt itself gives, and leaves no text or pixels for later.
#include <doctest/doctest.h>

#include <list>

#include "runtime/api/runtime.h"
#include "tests/runtime/models/vision/scene.h"

namespace thimble::testing {
namespace {

struct PreparedCopy {
  PreparedCopy(const Runner& runner, const thimble_prompt& given, size_t most = SIZE_MAX)
      : prompt(given), most_blocks(most) {
    prompt.struct_size = sizeof prompt;
    status = thimble_prepare_prompt(runner.runtime(), &prompt, allocate, this, &tokens);
  }

  static void* allocate(void* context, size_t bytes) {
    PreparedCopy& self = *static_cast<PreparedCopy*>(context);
    if (self.blocks.size() == self.most_blocks) return nullptr;
    return &self.blocks.emplace_back(1 + bytes, 0xFF)[1];  // At an odd address.
  }

  thimble_prompt prompt;
  size_t most_blocks;
  std::list<std::vector<uint8_t>> blocks;
  uint64_t tokens = 0;
  thimble_status status{};
};

Logits logits_after(const Viewer& viewer, thimble_prompt prompt) {
  prompt.struct_size = sizeof prompt;
  must(thimble_prompt_whole(viewer.get(), &prompt, nullptr));
  return viewer.predict();
}

TEST_CASE("a prepared chat is pinned, shared, computed and undone as any other") {
  Transcript chat;
  chat.system(random_words(200)).user(random_words(500, 2)).assistant("Yes.").user("And then?");
  const std::vector<thimble_message> messages = chat.messages();
  const thimble_prompt prompt = {.messages = messages.data(), .message_count = messages.size()};
  const Runner plain(usual_model(), {.store = true});
  const Client expected(plain, "a");
  expected.send_whole(prompt);
  const uint64_t shared_tokens = Client(plain, "b").send_whole(prompt);

  const Runner runner(usual_model(), {.store = true});
  const PreparedCopy prepared(runner, prompt);
  CHECK(prepared.tokens == expected.statistics().position);
  for (auto& [role, text] : chat.turns) std::ranges::fill(text, 'x');  // It is not read again.
  const Client client(runner, "a");
  CHECK(client.send_whole(prepared.prompt) == 0);
  CHECK(Client(runner, "b").send_whole(prepared.prompt) == shared_tokens);
  CHECK(shared_tokens > 50);
  must(thimble_undo(client.get()));
  must(thimble_undo(expected.get()));
  CHECK(client.statistics().position == expected.statistics().position);
  CHECK(same_bits(client.probe(), expected.probe()));

  thimble_prompt unpinned = prepared.prompt;
  unpinned.unpinned = true;
  CHECK(Client(runner, "c").send_whole(unpinned) == 0);
  CHECK(thimble_prompt_whole(expected.get(), &prepared.prompt, nullptr).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("prepared pictures give the same bits, and a large one is not looked at again") {
  for (const uint32_t batch : {7, 200}) {
    Scene large(1, 301, 170);
    Scene tall(2, 3, 700);
    const Scene small(3, 7, 9);
    std::array images = {large.image(), small.image(), tall.image(), large.image()};
    images[3].text_offset = 4;
    images[3].no_tiles = true;
    const thimble_message message = showing(images, "and then?");
    const thimble_prompt prompt = {
        .messages = &message, .message_count = 1, .reuse = THIMBLE_REUSE_CHEAP};
    const Runner runner(usual_vision_model(), {.batch_tokens = batch});
    CHECK(PreparedCopy(runner, prompt).status.code == THIMBLE_ERROR_WRONG_STATE);
    const Viewer viewer(runner);
    const Logits expected = logits_after(viewer, prompt);

    const PreparedCopy prepared(runner, prompt);
    CHECK(viewer.send_whole(prepared.prompt) > prepared.tokens / 2);  // The same patch tokens.
    std::ranges::fill(large.rgb, 0);
    thimble_session_reset(viewer.get());
    CHECK(same_bits(logits_after(viewer, prepared.prompt), expected));
    for (size_t blocks = 0; batch == 7 && blocks < prepared.blocks.size(); ++blocks)
      CHECK(PreparedCopy(runner, prompt, blocks).status.code == THIMBLE_ERROR_LIMIT);
  }
}

TEST_CASE("text and ids are prepared while another call holds the runtime's lock") {
  const Runner runner(usual_model());
  const std::string words = random_words(2000);
  const thimble_text text = api::text(words);
  const Tokens ids = random_tokens(9);
  const auto prepare_locked = [&](const thimble_prompt& prompt) {
    const platform::Lock lock(unwrap(runner.runtime()).context().mutex);
    return PreparedCopy(runner, prompt);
  };
  for (const thimble_prompt& prompt :
       {thimble_prompt{.text = &text}, {.tokens = ids.data(), .token_count = ids.size()}}) {
    const PreparedCopy prepared = prepare_locked(prompt);
    const auto outcome = [&](const thimble_prompt& given) {
      const Client client(runner);
      thimble_session_reset(client.get());
      client.send_whole(given);
      CHECK(client.statistics().position == prepared.tokens);
      return client.probe(3);
    };
    CHECK(same_bits(outcome(prepared.prompt), outcome(prompt)));
  }
  CHECK(PreparedCopy(runner, {}).status.code == THIMBLE_ERROR_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace thimble::testing
