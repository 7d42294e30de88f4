#include "format/text_tables.h"

#include <doctest/doctest.h>

#include <functional>
#include <random>

#include "runtime/sampling/reply_stream.h"
#include "tests/support/text_model.h"

namespace thimble::testing {
namespace {

using schema::TokenOption;
using Tables = schema::TokenizerT;

TextModel sound_model() {
  TextFiles files;
  files.add_token("<a>", false);
  files.add_token("<b>", false);
  return TextModel(files);
}

schema::ModelT unpack(const TextModel& model) {
  schema::ModelT tables;
  model.get().UnPackTo(&tables);
  return tables;
}

Code verdict(const schema::ModelT& tables) {
  return verify_text_tables(TextModel(tables).get()).code;
}

TEST_CASE("a tokenizer with any one table wrong is refused") {
  const TextModel sound = sound_model();
  REQUIRE(verdict(unpack(sound)) == Code::ok);
  const uint32_t count = sound.get().tokenizer()->token_starts()->size() - 1;

  const std::vector<std::function<void(Tables&)>> faults = {
      [](Tables& t) { t.character_ranges.clear(); },
      [](Tables& t) { t.character_ranges.erase(t.character_ranges.begin()); },
      [](Tables& t) { std::swap(t.character_ranges[1], t.character_ranges[2]); },
      [](Tables& t) { t.character_ranges[1] |= 4U; },
      [](Tables& t) { t.token_starts.clear(); },
      [](Tables& t) { t.token_starts[0] = 1; },
      [](Tables& t) { t.token_starts[9] = UINT32_MAX; },
      [](Tables& t) { t.token_bytes.pop_back(); },
      [](Tables& t) { --t.longest_token_bytes; },
      [](Tables& t) { t.longest_token_bytes = UINT32_MAX; },
      [](Tables& t) { t.byte_tokens.pop_back(); },
      [&](Tables& t) { t.byte_tokens[7] = count; },
      [](Tables& t) { t.merge_starts.pop_back(); },
      [](Tables& t) { t.merge_starts[5] = 1000; },
      [](Tables& t) { t.merges.pop_back(); },
      [](Tables& t) { t.merges[1] = t.merges[0]; },
      [&](Tables& t) {
        t.merges.back() = Merge{count, 0, 0}.pack();
      },
      [&](Tables& t) {
        t.merges[0] = Merge{0, 0, count}.pack();
      },
      [](Tables& t) {
        t.merges[0] = Merge{0, Merge::kNoRank, 0}.pack();
      },
      [&](Tables& t) { t.character_tokens = {uint64_t{0xE9} << 32U | count}; },
      [&](Tables& t) { t.word_tokens = {count}; },
      [](Tables& t) {
        t.word_tokens = {100, 99};
      },
      [](Tables& t) { t.composition = std::make_unique<schema::CompositionT>(); },
      [](Tables& t) {
        t.composition = std::make_unique<schema::CompositionT>();
        t.composition->class_ranges = {0};
        t.composition->pairs = {Triple{1, 2, kLastCodePoint + 1}.pack()};
      },
      [](Tables& t) { t.control_tokens.push_back(0); },
      [&](Tables& t) { t.control_tokens.push_back(count); },
      [](Tables& t) { std::swap(t.added_tokens[0], t.added_tokens[1]); },
      [&](Tables& t) { t.added_tokens = {count}; },
      [&](Tables& t) { t.token_starts[count - 1] = t.token_starts[count - 2]; },
      [&](Tables& t) {
        t.token_bytes.resize(t.token_starts[count] += kMaxAddedTokenBytes);
        t.longest_token_bytes = t.token_starts[count] - t.token_starts[count - 1];
      },
      [&](Tables& t) {
        t.token_options = {TokenOptions{count, TokenOption::strips_left}.pack()};
      },
      [](Tables& t) {
        t.token_options = {0x101, 0x102};
      },
      [](Tables& t) { t.token_options = {0x180}; },
      [](Tables& t) {
        t.token_options = {TokenOptions{1, TokenOption::marks_spaces}.pack()};
      },
      [&](Tables& t) { t.bos_token = count; }};
  for (size_t index = 0; index < faults.size(); ++index) {
    CAPTURE(index);
    schema::ModelT model = unpack(sound);
    faults[index](*model.tokenizer);
    CHECK(verdict(model) == Code::corrupt);
  }
}

TEST_CASE("ids and rules that do not fit the model are refused") {
  schema::ModelT model = unpack(sound_model());
  const auto count = static_cast<uint32_t>(model.tokenizer->token_starts.size() - 1);
  Code expected = Code::corrupt;
  SUBCASE("a small vocabulary") { model.decoder->vocabulary = count - 1; }
  SUBCASE("a successor") { model.successors = {Successor{1, kTextVocabulary, 50}.pack()}; }
  SUBCASE("successors out of order") { model.successors = {2, 1}; }
  SUBCASE("a stop token") { model.stop_tokens.push_back(kTextVocabulary); }
  SUBCASE("markup") { model.chat->user->closing.push_back(kFirstTemplateToken + count); }
  SUBCASE("a later splitting rule") {
    model.tokenizer->split_rule = static_cast<schema::SplitRule>(200);
    expected = Code::unsupported;
  }
  CHECK(verdict(model) == expected);
}

TEST_CASE("only a tokenizer that an old reader cannot follow needs format 2") {
  schema::ModelT model = unpack(sound_model());
  CHECK(is_format_1(*TextModel(model).get().tokenizer()));
  SUBCASE("a rule") { model.tokenizer->split_rule = schema::SplitRule::gpt4o; }
  SUBCASE("an option") { model.tokenizer->token_options = {0x101}; }
  SUBCASE("many added tokens") { model.tokenizer->added_tokens.resize(4097); }
  CHECK(!is_format_1(*TextModel(model).get().tokenizer()));
}

TEST_CASE("tables that pass, however senseless, give tokens of the vocabulary and valid text") {
  const TextModel sound = sound_model();
  std::mt19937 random(9);
  const auto below = [&](size_t limit) { return static_cast<uint32_t>(random() % limit); };
  for (int round = 0; round < 50; ++round) {
    // Among a few tokens, merges form cycles and share ranks.
    schema::ModelT tables = unpack(sound);
    Tables& t = *tables.tokenizer;
    constexpr uint32_t kFew = 4;
    for (uint32_t& token : t.byte_tokens) token = below(9) == 0 ? kNoToken : below(kFew);
    t.merges.clear();
    for (uint32_t left = 0; left + 1 < t.merge_starts.size(); ++left) {
      for (uint32_t right = 0; left < kFew && right < kFew; ++right) {
        t.merges.push_back(Merge{right, below(3), below(kFew + round % 2 * 200)}.pack());
      }
      t.merge_starts[left + 1] = static_cast<uint32_t>(t.merges.size());
    }
    const TextModel model(tables);
    REQUIRE(verify_text_tables(model.get()).ok());

    std::string text(3000, 'a');
    for (char& byte : text) byte = static_cast<char>(round < 25 ? 'a' + below(26) : random());
    const Tokens tokens = tokenize(model, text);
    REQUIRE(!tokens.empty());
    CHECK(std::ranges::max(tokens) < kTextVocabulary);

    InArena<sampling::ReplyStream> stream(*model.get().tokenizer());
    CHECK(std::ranges::all_of(tokens, [&](uint32_t token) {
      const std::span<const char> piece = stream->push(stream->text_of(token), false).text;
      return utf8::is_valid({piece.data(), piece.size()});
    }));
  }
}

}  // namespace
}  // namespace thimble::testing
