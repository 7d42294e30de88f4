#include "runtime/sampling/reply_stream.h"

#include <doctest/doctest.h>

#include <random>

#include "tests/support/text_model.h"
#include "tests/support/tiny_tokenizer.h"

namespace thimble::testing {
namespace {

using sampling::ReplyStream;

static_assert(sizeof(ReplyStream) <= 256 && std::is_trivially_destructible_v<ReplyStream>);

using Stops = std::vector<const char*>;

Tokens byte_tokens(std::string_view text) {
  Tokens tokens;
  for (const char byte : text) tokens.push_back(kTinyFirstByteToken + static_cast<uint8_t>(byte));
  return tokens;
}

// Each piece and a bar; then "$" for a stop string, or else what the end releases.
std::string pieces(const TextModel& model, const Tokens& tokens, const Stops& stops = {}) {
  InArena<ReplyStream> stream(*model.get().tokenizer());
  REQUIRE(stream->start(stops).ok());
  std::string shown;
  for (const uint32_t token : tokens) {
    const ReplyStream::Piece piece = stream->push(stream->text_of(token), false);
    shown.append(piece.text.data(), piece.text.size()) += '|';
    if (piece.stopped) return shown + "$";
  }
  const std::span<const char> rest = stream->push({}, true).text;
  return shown.append(rest.data(), rest.size());
}

TEST_CASE("a reply streams in whole characters") {
  const TextModel model;
  CHECK(pieces(model, byte_tokens("a\U0001F600é")) == "a||||\U0001F600||é|");
  CHECK(pieces(model, {kTinyTurnStart, kTinyTokenCount, kTinyFirstByteToken + 'a'}) == "||a|");
}

TEST_CASE("a control token gives its spelling if it is shown") {
  const TextModel model;
  InArena<ReplyStream> stream(*model.get().tokenizer());
  REQUIRE(stream->start({}, false, {&kTinyTurnStart, 1}).ok());
  CHECK(stream->push(stream->text_of(kTinyEndOfText), false).text.empty());
  const std::span<const char> text = stream->push(stream->text_of(kTinyTurnStart), false).text;
  CHECK(std::string_view(text.data(), text.size()) == "<|im_start|>");
}

TEST_CASE("a stop string may be a control token") {
  const Tokens tokens = {kTinyFirstByteToken + '<', kTinyEndOfText, kTinyTurnStart};
  CHECK(pieces(TextModel(), tokens, {"<|im_start|>"}) == "||<|$");
}

TEST_CASE("invalid bytes become U+FFFD") {
  const TextModel model;
  CHECK(pieces(model, byte_tokens("\xFF\x80")) == "�|�|");
  CHECK(pieces(model, byte_tokens("\xF0\x9Fx")) == "||�x|");
  CHECK(pieces(model, byte_tokens("\xE6é")) == "|�|é|");
  CHECK(pieces(model, byte_tokens("\xF0\x9F\x98")) == "|||�");
  CHECK(pieces(model, byte_tokens("\xC0\x80")) == "�|�|");              // Overlong.
  CHECK(pieces(model, byte_tokens("\xE0\x9F\xF0\x8F")) == "|��||��|");  // Overlong.
  CHECK(pieces(model, byte_tokens("\xED\xA0")) == "|��|");              // A surrogate.
  CHECK(pieces(model, byte_tokens("\xF4\x90")) == "|��|");              // Past U+10FFFF.
}

TEST_CASE("stop strings are found across tokens") {
  const TextModel model;
  CHECK(pieces(model, byte_tokens("xENDy"), {"END"}) == "x||||$");
  CHECK(pieces(model, byte_tokens("xENxEN"), {"END"}) == "x|||ENx|||EN");
  CHECK(pieces(model, byte_tokens("aaab"), {"aab"}) == "||a||$");
  CHECK(pieces(model, byte_tokens("èé"), {"é"}) == "|è|||$");
  CHECK(pieces(model, tokenize(model, "x the"), {"e", "th"}) == "x| |$");
}

TEST_CASE("the last token releases everything, and the next reply starts clean") {
  const TextModel model;
  InArena<ReplyStream> stream(*model.get().tokenizer());
  const Stops stops = {"ab"};
  const auto push = [&](char byte, bool last) {
    const std::span<const char> text = stream->push({&byte, 1}, last).text;
    return std::string(text.begin(), text.end());
  };
  REQUIRE(stream->start(stops).ok());
  CHECK(push('a', false).empty());
  CHECK(push('\xE6', false).empty());
  REQUIRE(stream->start(stops).ok());
  CHECK(push('b', false) == "b");
  CHECK(push('a', false).empty());
  CHECK(push('\xE6', true) == "a�");
  CHECK(stream->push({}, true).text.empty());
}

TEST_CASE("the longest held text and the worst token fit the buffer") {
  TextFiles files;
  std::string token_string;
  std::string replaced;
  for (uint32_t i = 0; i < kMaxTokenBytes; ++i) {
    token_string += "ÿ";
    replaced += "�";
  }
  files.tokenizer["model"]["vocab"][token_string] = kTinyTokenCount;
  const TextModel model(files);
  const std::string stop(ReplyStream::kMaxStopStringBytes, 'a');
  Tokens tokens = byte_tokens(stop.substr(1) + "\xE6");
  tokens.push_back(kTinyTokenCount);
  CHECK(pieces(model, tokens, {stop.c_str()}) ==
        std::string(stop.size(), '|') + stop.substr(1) + "�" + replaced + "|");
}

TEST_CASE("random replies end just before their first stop string") {
  const TextModel model;
  std::mt19937 random(5);
  const auto random_text = [&](size_t characters) {
    std::string text;
    while (characters-- != 0) text += std::array{"a", "a", "é", "è", " "}[random() % 5];
    return text;
  };
  for (int round = 0; round < 300; ++round) {
    const std::string text = random_text(30);
    const std::string stop = random_text(1 + random() % 5);
    std::string reply = pieces(model, tokenize(model, text), {stop.c_str()});
    std::erase(reply, '|');
    const size_t found = text.find(stop);
    CHECK(reply == (found == std::string::npos ? text : text.substr(0, found) + "$"));
  }
}

TEST_CASE("stop strings past the limits are refused") {
  const TextModel model;
  InArena<ReplyStream> stream(*model.get().tokenizer());
  CHECK(stream->start(Stops(ReplyStream::kMaxStopStrings, "a")).ok());
  CHECK(stream->start(Stops(ReplyStream::kMaxStopStrings + 1, "a")).code == Code::limit);
  const std::string too_long(ReplyStream::kMaxStopStringBytes + 1, 'a');
  CHECK(stream->start(Stops{too_long.c_str()}).needed == too_long.size());
  for (const char* stop : Stops{nullptr, "", "\xE6"}) {
    CHECK(stream->start(Stops{stop}).code == Code::invalid_argument);
  }
}

}  // namespace
}  // namespace thimble::testing
