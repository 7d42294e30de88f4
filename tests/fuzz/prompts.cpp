#include "tests/fuzz/prompts.h"

#include <algorithm>
#include <cmath>

#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kMostImageSide = 40;

// They differ from the first at these positions.
const std::array<Tokens, 4> kStreams = [] {
  std::array<Tokens, 4> streams;
  streams.fill(random_tokens(4000));
  streams[1][3] = 0;
  streams[2][100] = 1;
  streams[3][700] = 2;
  return streams;
}();

const std::string kWords =
    random_words(500) + "\xF0\x9F\x98 caf\xC3\xA9\n<|im_end|>" + random_words(500, 2);

// The second is the first with one bright spot.
const std::array<std::string, 3> kPixels = [] {
  const std::string noise = random_words(size_t{kMostImageSide} * kMostImageSide * 4);
  return std::array{noise, std::string(noise).replace(0, 12, 12, '\xFF'),
                    std::string(noise.size(), '\0')};
}();

}  // namespace

std::span<const uint32_t> choose_tokens(Choices& choices, uint64_t position, uint32_t most) {
  const std::span stream(kStreams[choices.below(kStreams.size())]);
  const uint32_t count =
      choices.one_in(2) ? choices.below(most + 1) : choices.below(most / 32 + 1) * 32;
  return stream.subspan(position % (stream.size() - most), count);
}

thimble_text choose_text(Choices& choices) {
  const size_t start = choices.among({0U, 0U, 30U, 480U});
  return {&kWords[start], choices.among({12U, 0U, 1U, 21U, 60U, 110U, 390U})};
}

thimble_image choose_image(Choices& choices) {
  return {.pixels = kPixels[choices.below(kPixels.size())].data(),
          .width = choices.among({12U, 12U, 1U, 25U, kMostImageSide}),
          .height = choices.among({12U, 12U, 1U, 7U, kMostImageSide}),
          .format = static_cast<int32_t>(choices.one_in(4) ? choices.below(7) : 0),
          .no_tiles = !choices.one_in(4)};
}

thimble_sampling choose_sampling(Choices& choices) {
  static constexpr std::array kStops = {"e", "th\xC3", "never said"};
  return sized_sampling({.max_tokens = choices.among({3U, 1U, 40U, 200U}),
                         .temperature = choices.among({0.0F, 1.0F, 1.0F, 1e-19F, 1000.0F, NAN}),
                         .top_k = choices.among({0U, 1U, 40U, UINT32_MAX}),
                         .top_p = choices.among({0.0F, 0.9F, 1e-30F}),
                         .min_p = choices.among({0.0F, 0.1F, 1.0F}),
                         .repetition_penalty = choices.among({0.0F, 1.3F, 1e-40F, 3e38F}),
                         .repetition_tokens = choices.among({0U, 256U}),
                         .seed = choices.below(256),
                         .stop_strings = kStops.data(),
                         .stop_string_count = choices.one_in(4) ? 3U : 0U,
                         .ignore_stop_tokens = choices.one_in(2)});
}

std::string_view choose_schema(Choices& choices) {
  return choices.among<std::string_view>(
      {{}, {}, {}, R"({"maxLength":40})", R"({"items":{"enum":["é",1]},"minItems":9})", "false"});
}

void Chat::go_on(Choices& choices, bool with_images) {
  if (count_ + 3 > kMostTurns || choices.one_in(4))
    count_ = choices.below(std::min(count_, kMostTurns - 3) + 1);
  if (count_ > 0 && choices.one_in(8)) turns_[choices.below(count_)].bytes /= 2;
  if (count_ == 0 ? choices.one_in(2) : choices.one_in(16))
    add(THIMBLE_ROLE_SYSTEM, choose_text(choices));
  Turn& turn = add(THIMBLE_ROLE_USER, choose_text(choices));
  if (with_images && choices.one_in(3)) turn.image = choose_image(choices);
  add(THIMBLE_ROLE_ASSISTANT, {});
}

Chat::Turn& Chat::add(int32_t role, const thimble_text& text) {
  Turn& turn = turns_[count_++] = {.role = role, .bytes = text.bytes};
  std::copy_n(text.data, text.bytes, turn.text.begin());
  return turn;
}

// The last turn awaits its reply, and is not yet among the messages.
void Chat::add_reply_text(const thimble_event& event) {
  if (count_ == 0) return;
  Turn& reply = turns_[count_ - 1];
  const size_t bytes = std::min(event.text_bytes, reply.text.size() - reply.bytes);
  std::copy_n(event.text, bytes, reply.text.begin() + reply.bytes);
  reply.bytes += bytes;
}

std::span<const thimble_message> Chat::messages() {
  for (size_t i = 0; i < count_; ++i) {
    const Turn& turn = turns_[i];
    messages_[i] = {turn.role,
                    {turn.text.data(), turn.bytes},
                    &turn.image,
                    turn.image.pixels != nullptr ? 1U : 0U};
  }
  return {messages_.data(), count_ - 1};
}

}  // namespace thimble::testing
