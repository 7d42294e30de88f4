// Questions about the latest frame alone, and the events that their probabilities make.
#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <string>

#include "tests/runtime/models/vision/scene.h"
#include "tests/runtime/session/saving.h"

namespace thimble::testing {
namespace {

// One character for each probability: S for a start, E for an end, and otherwise a dot.
std::string changes_of(thimble_alert alert, std::initializer_list<float> probabilities) {
  alert.struct_size = sizeof alert;
  std::string changes;
  for (const float probability : probabilities) {
    int32_t change = -1;
    must(thimble_alert_update(&alert, probability, &change));
    changes += std::string(".SE").at(change);
  }
  return changes;
}

TEST_CASE("a question about a frame is answered as a chat of that one picture would be") {
  const thimble_config config = {.cache_type = THIMBLE_CACHE_FP16};
  // Pictures and frames pass through the same sizes in this model.
  const TinyModel model = make_tiny_model({.vision = TinyVision{.picture_pixels = 48}}, "fp32");
  const Runner watching(model, config);
  const Viewer watcher(watching);
  watcher.watch_distinct(0, 4);
  const std::string question = random_words(40);
  watcher.ask_of_frame(question);

  const Runner chatting(model, config);
  must(thimble_enable_images(chatting.runtime()));
  const Scene latest(3);
  const thimble_image image = latest.image();
  CHECK(watcher.reply(exactly(20)) == chatting.chat({showing({&image, 1}, question)}, exactly(20)));
}

TEST_CASE("a judgment is the probability of Yes against No, in a stream of that one frame") {
  const Runner runner(usual_vision_model(), {.cache_type = THIMBLE_CACHE_FP16});
  const Viewer viewer(runner);
  viewer.watch(Scene(1));
  const auto first_tokens = [&](std::initializer_list<std::string> words) {
    std::set<uint32_t> tokens;
    for (const std::string& word : words) {
      for (const std::string& spelling : {word, " " + word}) {
        std::vector<uint32_t> ids;
        const auto collect = [](void* all, const uint32_t* some, size_t count) {
          std::copy_n(some, count, std::back_inserter(*static_cast<std::vector<uint32_t>*>(all)));
        };
        const thimble_text text = api::text(spelling);
        must(thimble_tokenize(viewer.get(), &text, collect, &ids));
        tokens.insert(ids.at(0));
      }
    }
    return tokens;
  };
  const std::set yes = first_tokens({"Yes", "yes", "YES"});
  const std::set no = first_tokens({"No", "no", "NO"});
  viewer.ask("Rain?");
  const Logits logits = viewer.predict();
  const auto weight = [&](const std::set<uint32_t>& own, const std::set<uint32_t>& other) {
    double sum = 0;
    for (const uint32_t token : own) sum += other.contains(token) ? 0 : std::exp(logits[token]);
    return sum;
  };
  const float judged = viewer.judge({"Rain?"})[0];
  CHECK(judged ==
        doctest::Approx(weight(yes, no) / (weight(yes, no) + weight(no, yes))).epsilon(0.002));

  float predicted = 0;
  const uint64_t slots = viewer.cache().slots;
  viewer.ask("Rain?");
  must(thimble_predict_yes(viewer.get(), &predicted));
  CHECK(predicted == doctest::Approx(judged).epsilon(0.002));
  CHECK(viewer.cache().slots == slots);
}

TEST_CASE("a judgment depends on the latest frame, and on no other frame or question") {
  const std::string long_question = random_words(700);
  const std::initializer_list<std::string_view> questions = {"Rain?", long_question, "Who?", ""};
  const Runner fresh_runner(usual_vision_model(), {.threads = 1});
  const Viewer fresh(fresh_runner);
  fresh.watch(Scene(99));
  std::vector<float> expected;
  for (const std::string_view question : questions) expected.push_back(fresh.judge({question})[0]);
  CHECK(std::set(expected.begin(), expected.end()).size() == expected.size());

  // Long enough to evict and to compact, and to end at many places in a page.
  const Runner runner(usual_vision_model(), {.cache_tokens = 128, .threads = 2});
  const Viewer viewer(runner);
  for (uint32_t frame = 0; frame < 24; frame += 2) {
    viewer.watch(Scene(frame), frame);
    CHECK(viewer.judge({"Rain?"})[0] != expected[0]);
    viewer.watch(Scene(99), frame + 1);
    CHECK(viewer.judge(questions) == expected);
  }
  CHECK(viewer.cache().folds > 0);
  CHECK(runner.stayed_in_arena());
}

TEST_CASE("a judgment is the same whether its opening is the anchor's or is computed") {
  const auto judged = [](uint64_t anchor_seconds) {
    const Runner runner(usual_vision_model(), {.cache_type = THIMBLE_CACHE_FP16});
    const Viewer viewer(runner);
    viewer.watch(Scene(1), anchor_seconds);
    viewer.watch(Scene(2), 9000);
    thimble_profile(runner.runtime(), true);
    const std::vector probabilities = viewer.judge({"Rain?", "Who?"});
    uint64_t work = 0;
    const auto add = [](void* sum, const thimble_operation* operation) {
      *static_cast<uint64_t*>(sum) += operation->multiply_adds;
    };
    thimble_list_operations(runner.runtime(), add, &work);
    return std::pair(probabilities, work);
  };
  const auto [copied, less_work] = judged(0);
  const auto [computed, more_work] = judged(6000);  // Its time has one more digit.
  CHECK(copied == computed);
  CHECK(less_work < more_work);
}

TEST_CASE("judgments leave a stream and its snapshot as they were") {
  const thimble_config config = {.cache_tokens = 128, .remember_patches = true};
  const Runner plain_runner(usual_vision_model(), config);
  const Runner judged_runner(usual_vision_model(), config);
  const Viewer plain(plain_runner);
  const Viewer judged(judged_runner);
  for (uint32_t frame = 0; frame < 10; ++frame) {
    const Scene scene = Scene(frame / 3).with_square(4 * frame, 8);
    CHECK(plain.watch(scene, frame).evicted_slots == judged.watch(scene, frame).evicted_slots);
    judged.judge({"Rain?", "Snow?"});
    CHECK(judged.cache().slots == plain.cache().slots);
  }
  Flash plain_flash;
  Flash judged_flash;
  must(save(plain, plain_flash));
  must(save(judged, judged_flash));
  CHECK(plain_flash.banks == judged_flash.banks);

  judged.ask_of_frame("What?");
  CHECK(judged.reply(exactly(200)).evicted_slots > 0);  // Of its own.
  CHECK(same_bits(judged.answer_logits(), plain.answer_logits()));

  const std::vector expected = judged.judge({"Rain?"});
  judged.watch(Scene(50), 50);
  must(load(judged, judged_flash));
  CHECK(judged.judge({"Rain?"}) == expected);
}

TEST_CASE("a judgment needs an idle session that has a frame") {
  const Runner runner(usual_vision_model());
  const Viewer viewer(runner);
  const thimble_text text = api::text("Rain?");
  float probability = 0;
  const auto judge = [&] { return thimble_judge_frame(viewer.get(), &text, 1, &probability).code; };
  CHECK(judge() == THIMBLE_ERROR_WRONG_STATE);
  CHECK(thimble_prompt_frame_question(viewer.get(), &text).code == THIMBLE_ERROR_WRONG_STATE);
  CHECK(thimble_predict_yes(viewer.get(), &probability).code == THIMBLE_ERROR_WRONG_STATE);
  viewer.watch(Scene(1));
  CHECK(thimble_judge_frame(viewer.get(), nullptr, 0, nullptr).code == THIMBLE_OK);
  CHECK(thimble_judge_frame(viewer.get(), &text, 1, nullptr).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
  viewer.ask("Who?");
  CHECK(judge() == THIMBLE_ERROR_WRONG_STATE);
  viewer.predict();
  CHECK(judge() == THIMBLE_OK);
}

TEST_CASE("an event starts and ends once, however its probability hovers") {
  CHECK(changes_of({}, {0.1F, 0.9F, 0.9F, 0.1F, 0.9F, 0.1F, 0.1F, 0.1F, 0.9F}) == ".S....E.S");
  CHECK(changes_of({.threshold = 0.5F}, {0.49F, 0.5F, 0.48F, 0.47F, 0.51F, 0.4F, 0.4F, 0.49F}) ==
        ".S....E.");
  CHECK(changes_of({.threshold = 0.8F, .end_threshold = 0.2F, .start_count = 2, .end_count = 1},
                   {0.9F, 0.7F, 0.9F, 0.9F, 0.3F, 0.1F}) == "...S.E");
  CHECK(changes_of({.threshold = 1}, {0.99F, 1, 0.99F, 0.99F}) == ".S.E");

  const auto refuses = [](thimble_alert alert, float probability) {
    alert.struct_size = sizeof alert;
    int32_t change = 0;
    return thimble_alert_update(&alert, probability, &change).code ==
           THIMBLE_ERROR_INVALID_ARGUMENT;
  };
  CHECK(refuses({}, NAN));
  CHECK(refuses({}, 1.5F));
  CHECK(refuses({.threshold = -1}, 0));
  CHECK(refuses({.threshold = 0.3F, .end_threshold = 0.4F}, 0));
}

}  // namespace
}  // namespace thimble::testing
