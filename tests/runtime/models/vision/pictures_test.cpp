// Pictures in a chat.
#include <doctest/doctest.h>

#include "tests/runtime/models/vision/scene.h"
#include "tests/support/flash.h"

namespace thimble::testing {
namespace {

Logits logits_of(const TinyModel& model, const thimble_message& message,
                 const thimble_config& config = {}) {
  const Runner runner(model, config);
  const Viewer viewer(runner);
  must(thimble_prompt_chat(viewer.get(), &message, 1));
  return viewer.predict();
}

uint64_t patch_slots(const Client& client) {
  return client.cache().kind_slots[THIMBLE_KIND_PATCH] /
         (size_t{TinyShape{}.layers} * TinyShape{}.kv_heads);
}

TEST_CASE("pictures give the same bits with any kernels, threads and batch") {
  const Scene wide(1, 90, 30);
  const Scene small(2, 7, 9);
  std::array images = {wide.image(), small.image()};
  images[1].text_offset = 4;
  images[1].no_tiles = true;
  const thimble_message message = showing(images, "and then?");
  const TinyModel int4 = make_tiny_model({.vision = TinyVision{}}, "int4", 32, {}, "int4");
  for (const TinyModel* model : {&usual_vision_model(), &float_vision_model(), &int4}) {
    const Logits expected = logits_of(*model, message, {.kernels = "scalar"});
    for (uint32_t set = 0; thimble_kernel_set(set + 1) != nullptr; ++set) {
      for (const uint32_t batch : {1, 7, 50, 200}) {
        CAPTURE(batch);
        CHECK(same_bits(expected, logits_of(*model, message,
                                            {.batch_tokens = batch,
                                             .threads = 1 + batch % 3,
                                             .kernels = thimble_kernel_set(set),
                                             .remember_patches = batch == 50})));
      }
    }
  }
}

TEST_CASE("a picture among parts is the same as in a message") {
  const Scene scene(1, 90, 30);
  const thimble_image image = scene.image();
  std::array<thimble_prompt_part, 4> parts = {
      {{.kind = THIMBLE_PART_TEMPLATE, .text = api::text("<|im_start|>User:")},
       {.kind = THIMBLE_PART_IMAGE, .image = &image},
       {.text = api::text("?")},
       {.kind = THIMBLE_PART_TEMPLATE, .text = api::text("<end_of_utterance>\nAssistant:")}}};
  const Runner runner(usual_vision_model());
  const Viewer viewer(runner);
  must(thimble_prompt_parts(viewer.get(), parts.data(), parts.size()));
  CHECK(same_bits(viewer.predict(), logits_of(usual_vision_model(), showing({&image, 1}, "?"))));
  parts[0].pinned = parts[1].pinned = true;
  CHECK(thimble_prompt_parts(viewer.get(), parts.data(), parts.size()).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("a picture that the pipeline's lanes divide gives the same bits") {
  const Scene scene(1, 90, 30);
  const std::array images = {scene.image()};
  const thimble_message message = showing(images, "and what do you see in all of this, then?");
  const Runner runner(usual_vision_model(), {.batch_tokens = 512, .threads = 2});
  const Viewer viewer(runner);
  must(thimble_prompt_chat(viewer.get(), &message, 1));
  CHECK(same_bits(viewer.predict(), logits_of(usual_vision_model(), message, {.threads = 1})));
  CHECK(runner.took_pipeline());
}

TEST_CASE("integer encoders stay near the float one, and far from another picture") {
  const Scene scene(1);
  const Scene other(2);
  const std::array images = {scene.image(), other.image()};
  const thimble_message message = showing({images.data(), 1}, "?");
  const Logits exact = logits_of(float_vision_model(), message);
  const double apart =
      distance(exact, logits_of(float_vision_model(), showing({&images[1], 1}, "?")));
  const TinyModel int8 = make_tiny_model({.vision = TinyVision{}}, "fp32", 32, {}, "int8");
  CHECK(distance(exact, logits_of(int8, message)) < apart / 10);
}

// Pictures that take turns in one buffer.
struct OnDemand {
  thimble_image held;
  std::vector<uint8_t>* buffer;
  uint64_t hash = 0;
  uint32_t fetches = 0;
  thimble_pixel_source source = {sizeof(thimble_pixel_source), held.format, fetch, this, &hash};

  static const void* fetch(void* context) {
    OnDemand& self = *static_cast<OnDemand*>(context);
    ++self.fetches;
    const auto* pixels = static_cast<const uint8_t*>(self.held.pixels);
    if (pixels == nullptr) return nullptr;
    *self.buffer = {pixels, pixels + size_t{3} * self.held.width * self.held.height};
    return self.buffer->data();
  }
  thimble_image image() { return {&source, held.width, held.height, THIMBLE_PIXELS_ON_DEMAND}; }
};

TEST_CASE("pixels on demand are the same picture as pixels in memory") {
  const Scene wide(1, 90, 30);
  const Scene small(2, 7, 9);
  std::vector<uint8_t> buffer;
  OnDemand first{wide.image(), &buffer};
  OnDemand second{small.image(), &buffer};
  const std::array held = {first.held, second.held};
  const std::array lazy = {first.image(), second.image()};
  const thimble_message message = showing(lazy, "?");
  const TinyModel& model = float_vision_model();
  CHECK(same_bits(logits_of(model, showing(held, "?")), logits_of(model, message)));

  const Runner runner(model);
  const Viewer viewer(runner);
  CHECK(viewer.show(showing(held, "?")) == 0);
  first.hash = first.fetches = 0;
  CHECK(viewer.show(message) > 2 * kTileTokens);
  CHECK(first.fetches == 1);

  SUBCASE("a source that fails gives a black picture") {
    const std::vector<uint8_t> zeros(size_t{3} * 7 * 9);
    const std::array black = {first.held, thimble_image{zeros.data(), 7, 9}};
    second.held.pixels = nullptr;
    CHECK(same_bits(logits_of(model, showing(black, "?")), logits_of(model, message)));
  }
  SUBCASE("a source that is not whole is refused, and so is any for a frame") {
    const thimble_frame frame = {.struct_size = sizeof frame, .image = lazy[0]};
    thimble_session_reset(viewer.get());
    CHECK(thimble_watch(viewer.get(), &frame, nullptr).code == THIMBLE_ERROR_INVALID_ARGUMENT);
    first.source.format = THIMBLE_PIXELS_ON_DEMAND;
    CHECK(thimble_prompt_chat(viewer.get(), &message, 1).code == THIMBLE_ERROR_INVALID_ARGUMENT);
    first.source = THIMBLE_INIT(thimble_pixel_source);
    CHECK(thimble_prompt_chat(viewer.get(), &message, 1).code == THIMBLE_ERROR_INVALID_ARGUMENT);
  }
}

TEST_CASE("reuse is keyed on the pixels") {
  Scene scene(1, 96, 96);
  thimble_image image = scene.image();
  const Runner runner(float_vision_model());
  const Viewer viewer(runner);
  const thimble_message message = showing({&image, 1}, "What is this?");
  CHECK(viewer.show(message) == 0);
  CHECK(patch_slots(viewer) == 5 * kTileTokens);
  const uint64_t length = viewer.statistics().position;

  const Scene copy = scene;
  image = copy.image();
  CHECK(viewer.show(message) == length - 1);

  ++scene.rgb.back();
  image = scene.image();
  CHECK(viewer.show(message) < 16);
  CHECK(viewer.statistics().position == length);
  image.no_tiles = true;
  CHECK(viewer.show(message) < 16);
  CHECK(patch_slots(viewer) == kTileTokens);
}

TEST_CASE("a new question about a picture is answered as if afresh, wherever its page ends") {
  const Scene first(1, 96, 40);
  const Scene second(2);
  Flash flash(1U << 21U);
  const thimble_storage storage = flash.storage();
  const thimble_config config = {.cache_type = THIMBLE_CACHE_FP16};
  for (size_t shift = 0; shift < 32; shift += 5) {
    CAPTURE(shift);
    std::array images = {first.image(), second.image()};
    images[0].text_offset = images[1].text_offset = shift;
    const std::string before = std::string(shift, '#') + "Who?";
    const std::string after = std::string(shift, '#') + "Say where.";
    {
      const Runner runner(float_vision_model(), config);
      const Viewer viewer(runner);
      viewer.show(showing(images, before));
      viewer.reply(exactly(80));
      must(thimble_session_save(viewer.get(), &storage));
    }
    const Runner runner(float_vision_model(), config);
    const Viewer viewer(runner);
    must(thimble_session_load(viewer.get(), &storage));
    thimble_profile(runner.runtime(), true);
    CHECK(viewer.show(showing(images, after)) > 7 * kTileTokens);
    CHECK(distance(viewer.predict(),
                   logits_of(float_vision_model(), showing(images, after), config)) < 1e-3);

    // The snapshot had the last tile's tokens.
    uint64_t encoded = 0;
    const auto add = [](void* total, const thimble_operation* operation) {
      if (operation->name == std::string_view{"encoder"})
        *static_cast<uint64_t*>(total) += operation->multiply_adds;
    };
    thimble_list_operations(runner.runtime(), add, &encoded);
    CHECK(encoded == 0);

    // Without the second picture, the first one's last tile has to be encoded again.
    const thimble_message shorter = showing({images.data(), 1}, after);
    CHECK(viewer.show(shorter) > 2 * kTileTokens);
    CHECK(distance(viewer.predict(), logits_of(float_vision_model(), shorter, config)) < 1e-3);
    thimble_list_operations(runner.runtime(), add, &encoded);
    CHECK((shift != 15 || encoded > 0));
  }
}

TEST_CASE("a prompt can be cancelled at any step of a picture, and the session goes on") {
  const Scene scene(1, 96, 40);
  const thimble_image image = scene.image();
  const thimble_message message = showing({&image, 1}, "Well?");
  const Logits expected = logits_of(float_vision_model(), message);
  const Runner runner(float_vision_model(), {.batch_tokens = 19});
  const Viewer viewer(runner);
  for (uint32_t steps = 0; steps < 7; ++steps) {
    CAPTURE(steps);
    for (const bool resend : {true, false}) {
      thimble_session_reset(viewer.get());
      must(thimble_prompt_chat(viewer.get(), &message, 1));
      for (uint32_t step = 0; step < steps; ++step) viewer.step();
      thimble_cancel(viewer.get());
      CHECK(viewer.finish().finish == THIMBLE_FINISH_CANCELLED);
      if (resend) {
        viewer.show(message);
        CHECK(same_bits(viewer.predict(), expected));
      } else {
        CHECK(runner.chat({user_says("Never mind.")}, exactly(3)).tokens.size() == 3);
      }
    }
  }
}

TEST_CASE("an undo takes back a picture, or says that it cannot") {
  const Scene scene(1);
  thimble_image image = scene.image();
  image.no_tiles = true;
  const Runner runner(usual_vision_model());
  const Viewer viewer(runner);
  const thimble_sampling penalized =
      sized_sampling({.max_tokens = 70, .repetition_penalty = 1.3F, .ignore_stop_tokens = true});
  uint32_t refusals = 0;
  for (size_t words = 0; words < 32; words += 4) {
    thimble_session_reset(viewer.get());
    const std::string text(words, '#');
    image.text_offset = words;
    runner.chat({showing({&image, 1}, text)}, exactly(1));
    const uint64_t first_turn = viewer.statistics().position;
    runner.chat({showing({&image, 1}, text)}, penalized);
    const uint64_t both_turns = viewer.statistics().position;
    const bool undone = api::ok(thimble_undo(viewer.get()));
    refusals += undone ? 0 : 1;
    CHECK(viewer.statistics().position == (undone ? first_turn : both_turns));
    CHECK(runner.chat({user_says("On.")}, exactly(2)).tokens.size() == 2);
  }
  CHECK(refusals > 0);
  CHECK(refusals < 8);
}

TEST_CASE("the least budget runs a tiled picture, and sessions in a batch see their own") {
  const std::array scenes = {Scene(1, 96, 96), Scene(2, 50, 20)};
  const std::array images = {scenes[0].image(), scenes[1].image()};
  const std::array messages = {showing({&images[0], 1}, "One?"), showing({&images[1], 1}, "Two?")};
  const Runner runner(usual_vision_model(), smallest(usual_vision_model(), {.sessions = 2}));
  must(thimble_enable_images(runner.runtime()));
  const std::array sessions = {runner.session(0), runner.session(1)};
  const thimble_sampling sampling = exactly(6);
  for (size_t i = 0; i < 2; ++i) {
    must(thimble_prompt_chat(sessions[i], &messages[i], 1));
    must(thimble_generate(sessions[i], &sampling));
  }
  std::array<Reply, 2> replies;
  for (std::array<thimble_event, 2> events{api::defaults<thimble_event>()};
       replies[0].finish == THIMBLE_FINISH_NONE || replies[1].finish == THIMBLE_FINISH_NONE;) {
    must(thimble_step_batch(sessions.data(), 2, events.data()));
    for (size_t i = 0; i < 2; ++i) {
      if (replies[i].finish == THIMBLE_FINISH_NONE) replies[i].add(events[i]);
    }
  }
  for (size_t i = 0; i < 2; ++i) {
    thimble_session_reset(runner.session());
    CHECK(runner.chat({messages[i]}, sampling).tokens == replies[i].tokens);
  }
  CHECK(runner.stayed_in_arena());
}

TEST_CASE("a message whose pictures cannot be taken is refused, and changes nothing") {
  const Scene scene(1);
  std::array images = {scene.image(), scene.image()};
  thimble_message message = showing(images, "abc");
  const auto code = [&](const Runner& runner) {
    return thimble_prompt_chat(runner.session(), &message, 1).code;
  };

  const Runner text_only(usual_model());
  CHECK(code(text_only) == THIMBLE_ERROR_UNSUPPORTED);
  CHECK(thimble_enable_images(text_only.runtime()).code == THIMBLE_ERROR_UNSUPPORTED);

  const Runner runner(usual_vision_model());
  CHECK(code(runner) == THIMBLE_ERROR_WRONG_STATE);
  must(thimble_enable_images(runner.runtime()));
  images[0].text_offset = 1;
  CHECK(code(runner) == THIMBLE_ERROR_INVALID_ARGUMENT);
  images[1].text_offset = 4;
  CHECK(code(runner) == THIMBLE_ERROR_INVALID_ARGUMENT);
  images[1].text_offset = 3;
  message.role = THIMBLE_ROLE_ASSISTANT;
  CHECK(code(runner) == THIMBLE_ERROR_INVALID_ARGUMENT);
  message = {THIMBLE_ROLE_USER, {}, nullptr, 1};
  CHECK(code(runner) == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(runner.statistics().position == 0);
}

}  // namespace
}  // namespace thimble::testing
