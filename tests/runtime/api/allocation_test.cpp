// A runtime makes no allocation, on any thread.
#include <doctest/doctest.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "tests/runtime/models/vision/scene.h"
#include "tests/support/heap/allocations.h"
#include "tests/support/runner.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/tiny_stream3r.h"

namespace thimble::testing {
namespace {

// Keeps the compiler from dropping an allocation.
void* used(void* block) {
  void* volatile kept = block;
  return kept;
}

bool can_count() {
  if (!counts_allocations()) MESSAGE("skipped: this C library's allocator cannot be hooked");
  return counts_allocations();
}

TEST_CASE("the hook sees every kind of allocation, on any thread") {
  if (!can_count()) return;
  void* block = nullptr;
  CHECK(allocations_in([&] { block = used(std::malloc(8)); }) == 1);
  CHECK(allocations_in([&] { std::free(used(std::realloc(block, 80000))); }) == 1);
  CHECK(allocations_in([] { std::free(used(std::calloc(2, 8))); }) == 1);
  CHECK(allocations_in([] { std::free(used(std::aligned_alloc(64, 64))); }) == 1);
  CHECK(allocations_in([&] {
          if (posix_memalign(&block, 64, 64) == 0) std::free(used(block));
        }) == 1);
  CHECK(allocations_in([] { operator delete(used(operator new(8))); }) == 1);
  constexpr std::align_val_t kLine{64};
  CHECK(allocations_in([] { operator delete(used(operator new(64, kLine)), kLine); }) == 1);

  uint32_t on_thread = 0;
  std::thread([&] { on_thread = allocations_in([] { std::free(used(std::malloc(8))); }); }).join();
  CHECK(on_thread == 1);
}

TEST_CASE("nothing allocates for a geometry model") {
  if (!can_count()) return;
  const TinyModel model = make_tiny_stream3r("int4");
  const api::File file(std::as_bytes(std::span(model.bytes)));
  const thimble_config config = sized({.cache_tokens = 1});
  const thimble_view view = {.struct_size = sizeof view, .width = 42};
  convert::Bytes arena(size_t{8} << 20U);
  const std::vector<uint8_t> grey(size_t{50} * 40, 90);
  thimble_scene scene{};
  const uint32_t count = allocations_in([&] {
    api::Geometry stream;
    must(stream.create(file, config, view, std::as_writable_bytes(std::span(arena))));
    for (int frame = 0; frame < 4; ++frame)
      must(stream.watch({grey.data(), 50, 40, THIMBLE_PIXELS_GREY}, scene));
    stream.clear();
  });
  CHECK(count == 0);
  CHECK(scene.evicted_slots > 0);
}

TEST_CASE("nothing allocates from set-up to the last token") {
  if (!can_count()) return;
  const TinyModel model = make_tiny_model({.context_tokens = 256}, "int4-fine");
  const thimble_file file = model.file();
  const TinyModel draft = make_tiny_model({.layers = 1,
                                           .hidden_size = 8,
                                           .intermediate_size = 8,
                                           .query_heads = 1,
                                           .kv_heads = 1,
                                           .head_size = 8});
  const thimble_file draft_file = draft.file();
  const std::string question = random_words(300);
  const std::array messages = {system_says("Rhyme."), user_says(question)};
  const std::array stop_strings = {"never said"};
  const thimble_sampling sampling = sized_sampling({.max_tokens = 60,
                                                    .temperature = 0.9F,
                                                    .top_k = 40,
                                                    .top_p = 0.9F,
                                                    .min_p = 0.01F,
                                                    .repetition_penalty = 1.1F,
                                                    .stop_strings = stop_strings.data(),
                                                    .stop_string_count = 1,
                                                    .ignore_stop_tokens = true});
  const Tokens tokens = random_tokens(3);
  Logits logits(tokens.size() * TinyShape{}.vocabulary);

  for (const int32_t policy : {THIMBLE_POLICY_DEFAULT, THIMBLE_POLICY_WINDOW}) {
    const bool window = policy == THIMBLE_POLICY_WINDOW;
    const thimble_config config = sized({.cache_tokens = 128,
                                         .policy = policy,
                                         .evict_ratio = window ? 0.3F : 0,
                                         .sessions = 2,
                                         .threads = window ? 1U : 3U,
                                         .draft_model = window ? nullptr : &draft_file,
                                         .draft_tokens = THIMBLE_MAX_DRAFT_TOKENS});
    convert::Bytes arena(static_cast<size_t>(plan_of(model, config).arena_bytes));
    thimble_runtime* runtime = nullptr;
    must(thimble_create(&file, &config, arena.data(), arena.size(), &runtime));

    auto stats = api::defaults<thimble_cache_stats>();
    auto counts = api::defaults<thimble_session_stats>();
    int32_t refusal = THIMBLE_OK;
    const uint32_t count = allocations_in([&] {
      thimble_profile(runtime, true);
      std::array<thimble_session*, 2> sessions{};
      for (thimble_session*& session : sessions) must(thimble_session_open(runtime, &session));
      for (size_t turn = 0; turn < 2; ++turn) {
        for (thimble_session* session : sessions) {
          must(thimble_prompt_chat(session, &messages[turn], messages.size() - turn));
          must(thimble_generate(session, &sampling));
        }
        if (turn == 1) thimble_cancel(sessions[1]);
        std::array<thimble_event, 2> events{api::defaults<thimble_event>()};
        do {
          must(thimble_step_batch(sessions.data(), sessions.size(), events.data()));
        } while (events[0].state != THIMBLE_STATE_IDLE || events[1].state != THIMBLE_STATE_IDLE);
      }
      must(thimble_pin(sessions[0], 5000, 10));
      refusal = thimble_pin(sessions[0], 6000, 5000).code;
      must(thimble_evaluate(sessions[0], tokens.data(), tokens.size(), logits.data()));
      must(thimble_tokenize(
          sessions[0], &messages[1].text, [](void*, const uint32_t*, size_t) {}, nullptr));
      must(thimble_list_slots(
          sessions[0], 0, 0, [](void*, const thimble_slot*) {}, nullptr));
      must(thimble_cache_statistics(sessions[0], THIMBLE_ALL_LAYERS, &stats));
      must(thimble_session_statistics(sessions[0], &counts));
      for (thimble_session* session : sessions) thimble_session_close(session);
    });
    thimble_destroy(runtime);
    CHECK(count == 0);
    CHECK(refusal != THIMBLE_OK);
    CHECK(stats.evicted_slots > 0);
    CHECK(stats.folds > 0);
    CHECK((counts.drafted_tokens > 0 || !drafts_pay()));
  }
}

TEST_CASE("nor does a tool call") {
  if (!can_count()) return;
  const Runner runner(usual_model(), {.schema_bytes = 1 << 15, .draft_tokens = 4});
  constexpr std::string_view kList =
      R"([{"name":"f","parameters":{"properties":{"a":{"const":1}}}}])";
  const thimble_tools tools = {.struct_size = sizeof tools,
                               .choice = THIMBLE_TOOL_CHOICE_NAMED,
                               .list = kList.data(),
                               .list_bytes = kList.size(),
                               .name = "f"};
  const thimble_message question = user_says("Call.");
  auto event = api::defaults<thimble_event>();
  CHECK(allocations_in([&] {
          must(thimble_set_tools(runner.session(), &tools, nullptr));
          must(thimble_prompt_chat(runner.session(), &question, 1));
          must(thimble_generate(runner.session(), nullptr));
          do {
            must(thimble_step(runner.session(), &event));
          } while (event.state != THIMBLE_STATE_IDLE);
        }) == 0);
  CHECK(event.finish == THIMBLE_FINISH_TOOL_CALLS);
}

TEST_CASE("nor does reuse, the store, parking or a snapshot") {
  if (!can_count()) return;
  const Runner runner(usual_model(), {.cache_bytes = 300'000, .cache_tokens = 128, .store = true});
  must(thimble_parking_start(runner.runtime()));
  const TemporaryFolder folder;
  const std::string path = folder.path() / "saved";
  const std::string question = random_words(400);
  const uint32_t count = allocations_in([&] {
    for (const char* id : {"a", "b", "c", "a", "d", "e", "f", "g", "h", "i"}) {
      thimble_session* session = nullptr;
      must(thimble_store_open(runner.runtime(), id, &session));
      for (const size_t bytes : {400, 200}) {
        const thimble_message message = user_says({question.data(), bytes});
        const thimble_prompt prompt{sizeof prompt, &message, 1};
        must(thimble_prompt_whole(session, &prompt, nullptr));
        auto event = api::defaults<thimble_event>();
        do {
          must(thimble_step(session, &event));
        } while (event.state != THIMBLE_STATE_IDLE);
      }
      must(thimble_session_save_file(session, path.c_str()));
      must(thimble_session_load_file(session, path.c_str()));
      const thimble_prompt_part part = {THIMBLE_PART_TEMPLATE, false, false,
                                        api::text("<|im_end|>\n")};
      must(thimble_prompt_parts(session, &part, 1));
      auto event = api::defaults<thimble_event>();
      must(thimble_step(session, &event));
      thimble_session_close(session);
      must(thimble_park(runner.runtime(), id, THIMBLE_PARK_HYBRID));
      must(thimble_parking_step(runner.runtime(), nullptr));
    }
  });
  CHECK(count == 0);
}

TEST_CASE("nor does a schema") {
  if (!can_count()) return;
  const Runner runner(usual_model(), {.schema_bytes = 1024});
  constexpr std::string_view kSchema = R"({"items":{"enum":["b","a",1]},"minItems":9})";
  const thimble_message question = user_says("Say.");
  const thimble_sampling sampling = sized_sampling({.temperature = 1, .top_k = 3});
  const uint32_t count = allocations_in([&] {
    must(thimble_constrain(runner.session(), kSchema.data(), kSchema.size(), nullptr));
    must(thimble_prompt_chat(runner.session(), &question, 1));
    must(thimble_generate(runner.session(), &sampling));
    while (runner.step().state != THIMBLE_STATE_IDLE) {
    }
  });
  CHECK(count == 0);
  CHECK(runner.statistics().generated_tokens > 18);
}

TEST_CASE("nor do pictures, frames and questions") {
  if (!can_count()) return;
  const Runner runner(usual_vision_model(), {.threads = 2, .remember_patches = true});
  const Viewer viewer(runner);
  const std::array scenes = {Scene(1, 70, 50), Scene(1, 70, 50).with_square(9, 9), Scene(2)};
  const thimble_image image = scenes[0].image();
  const thimble_message message = showing({&image, 1}, "What?");
  Logits logits(TinyShape{.vision = TinyVision{}}.whole_vocabulary());
  const uint32_t count = allocations_in([&] {
    must(thimble_prompt_chat(viewer.get(), &message, 1));
    must(thimble_predict(viewer.get(), logits.data()));
    thimble_session_reset(viewer.get());
    for (const Scene& scene : scenes) {
      viewer.watch(scene);
      viewer.ask("Who?");
      must(thimble_predict(viewer.get(), logits.data()));
      const std::array questions = {api::text("Rain?"), api::text("Snow?")};
      must(thimble_judge_frame(viewer.get(), questions.data(), questions.size(), logits.data()));
    }
  });
  CHECK(count == 0);
  CHECK(viewer.frames().frames == scenes.size());
}

}  // namespace
}  // namespace thimble::testing
