// Pictures for the tiny vision model, and a session that looks at them. A call that fails throws.
#pragma once

#include <algorithm>
#include <random>
#include <string_view>
#include <vector>

#include "tests/runtime/session/client.h"

namespace thimble::testing {

constexpr uint32_t kTilePixels = 48;
constexpr uint32_t kTilePatches = 144;
constexpr uint32_t kTileTokens = 36;
constexpr uint32_t kFrameSpecials = 3;

struct Scene {
  explicit Scene(uint32_t seed, uint32_t columns = kTilePixels, uint32_t rows = kTilePixels)
      : width(columns), height(rows), rgb(size_t{width} * height * 3) {
    std::mt19937 random(seed);
    for (uint8_t& byte : rgb) byte = static_cast<uint8_t>(random());
  }

  // The same with a white square, which covers four patches if it is in line with them.
  Scene with_square(uint32_t left, uint32_t top) const {
    Scene scene = *this;
    for (size_t row = top; row < top + 8; ++row)
      std::fill_n(&scene.rgb[(row * width + left) * 3], 8 * 3, 255);
    return scene;
  }

  thimble_image image() const { return {rgb.data(), width, height}; }

  uint32_t width;
  uint32_t height;
  std::vector<uint8_t> rgb;
};

inline const TinyModel& float_vision_model() {
  static const TinyModel model = make_tiny_model({.vision = TinyVision{}}, "fp32");
  return model;
}

// The text and the images are borrowed.
inline thimble_message showing(std::span<const thimble_image> images, std::string_view text) {
  return {THIMBLE_ROLE_USER, api::text(text), images.data(), images.size()};
}

class Viewer : public Client {
 public:
  explicit Viewer(const Runner& runner) : Client(runner) {
    must(thimble_enable_images(runner.runtime()));
  }
  Viewer(const Runner& runner, const std::string& id) : Client(runner, id) {
    must(thimble_enable_images(runner.runtime()));
  }

  uint64_t show(const thimble_message& message, int32_t reuse = THIMBLE_REUSE_CHEAP) const {
    return send_whole({.messages = &message, .message_count = 1, .reuse = reuse});
  }

  Logits predict() const {
    Logits logits(TinyShape{.vision = TinyVision{}}.whole_vocabulary());
    must(thimble_predict(get(), logits.data()));
    return logits;
  }

  thimble_frame_report watch(const Scene& scene, uint64_t seconds = 0,
                             bool every_patch = false) const {
    const thimble_frame frame{sizeof frame, scene.image(), seconds * 1000, every_patch};
    auto report = api::defaults<thimble_frame_report>();
    must(thimble_watch(get(), &frame, &report));
    return report;
  }

  // Frames that have nothing in common, a second apart.
  void watch_distinct(uint32_t first, uint32_t end) const {
    for (uint32_t frame = first; frame < end; ++frame) watch(Scene(frame), frame);
  }

  // The text is borrowed until it has been computed.
  void ask(std::string_view question) const {
    const thimble_text text = api::text(question);
    must(thimble_prompt_question(get(), &text));
  }
  void ask_of_frame(std::string_view question) const {
    const thimble_text text = api::text(question);
    must(thimble_prompt_frame_question(get(), &text));
  }
  std::vector<float> judge(std::initializer_list<std::string_view> questions) const {
    std::vector<thimble_text> texts(questions.size());
    std::ranges::transform(questions, texts.begin(), api::text);
    std::vector<float> probabilities(texts.size());
    must(thimble_judge_frame(get(), texts.data(), texts.size(), probabilities.data()));
    return probabilities;
  }
  Logits answer_logits() const {
    ask("What?");
    return predict();
  }

  thimble_frame_stats frames() const {
    auto stats = api::defaults<thimble_frame_stats>();
    must(thimble_frame_statistics(get(), &stats));
    return stats;
  }
};

inline double distance(const Logits& a, const Logits& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i] - b[i]} * (a[i] - b[i]);
  return std::sqrt(sum / static_cast<double>(a.size()));
}

}  // namespace thimble::testing
