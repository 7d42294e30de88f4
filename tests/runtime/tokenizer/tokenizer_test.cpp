#include <doctest/doctest.h>

#include <random>

#include "runtime/tokenizer/splitter.h"
#include "tests/support/text_model.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/text/pipeline.h"

namespace thimble::testing {
namespace {

using namespace tokenizer;
using prompt::PromptPlace;

using namespace std::string_literals;

TextFiles plain_gpt2_files() {
  TextFiles files;
  files.tokenizer["pre_tokenizer"] = files.tokenizer["pre_tokenizer"]["pretokenizers"][1];
  return files;
}

TextFiles files_split_by(convert::Splitting splitting) {
  TextFiles files;
  files.tokenizer["pre_tokenizer"]["pretokenizers"] = convert::splitting_steps(splitting);
  return files;
}

std::string split(const TextModel& model, std::string_view text) {
  Splitter splitter(*model.get().tokenizer());
  std::string words;
  while (!text.empty()) {
    const Splitter::Step step = splitter.step(text.substr(0, Splitter::kLookaheadBytes));
    if (step.starts_word && !words.empty()) words += '|';
    words += text.substr(0, step.bytes);
    text.remove_prefix(step.bytes);
  }
  return words;
}

std::string detokenize(const TextModel& model, const Tokens& tokens) {
  std::string text;
  for (const uint32_t token : tokens) text += token_text(*model.get().tokenizer(), token);
  return text;
}

using Merges = std::vector<std::pair<std::string, std::string>>;

// BPE by its definition: always the leftmost pair of the earliest merge that applies.
std::string naive_bpe(const Merges& merges, const std::string& word) {
  std::vector<std::string> parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  for (size_t rank = 0; rank < merges.size();) {
    const auto pair = std::adjacent_find(parts.begin(), parts.end(), [&](auto& left, auto& right) {
      return left == merges[rank].first && right == merges[rank].second;
    });
    if (pair == parts.end()) {
      ++rank;
    } else {
      *pair += pair[1];
      parts.erase(pair + 1);
      rank = 0;
    }
  }
  std::string shown;
  for (const std::string& part : parts) shown += part + '|';
  return shown;
}

// Hands a text over in cuts of random sizes.
struct Trickle {
  std::string_view rest;
  uint32_t longest_cut;
  std::mt19937 random{1};
  bool ended = false;

  static size_t read(void* context, char* out, size_t capacity) {
    Trickle& self = *static_cast<Trickle*>(context);
    REQUIRE(!self.ended);
    const size_t cut = std::min<size_t>(capacity, 1 + self.random() % self.longest_cut);
    const size_t bytes = self.rest.copy(out, cut);
    self.rest.remove_prefix(bytes);
    self.ended = bytes == 0;
    return bytes;
  }
};

TEST_CASE("each splitting rule cuts where the reference does") {
  const TextModel digits;
  const TextModel plain(plain_gpt2_files());
  CHECK(split(digits, "I'LL pay 1234567\n\n  ok") == "I|'|LL| pay| |1|2|3|4|5|6|7|\n\n | ok");
  CHECK(split(plain, "I'LL pay 1234567\n\n  ok") == "I|'|LL| pay| 1234567|\n\n | ok");
  CHECK(split(digits, "a   1 ½") == "a|   |1| |½");
  CHECK(split(plain, "a   1 ½") == "a|  | 1| ½");
  for (const TextModel* model : {&digits, &plain}) {
    CHECK(split(*model, "we'll've 'll ?'s\n'so'r") == "we|'ll|'ve| '|ll| ?'|s|\n|'s|o|'|r");
    CHECK(split(*model, "a\n\nb\t \tc  ") == "a|\n|\n|b|\t |\t|c|  ");
    CHECK(split(*model, "été 漢字。\u3000\u00A0x") == "été| 漢字|。|\u3000|\u00A0|x");
    CHECK(split(*model, "e\u0301x \U0001F600!") == "e|\u0301|x| \U0001F600!");
    CHECK(split(*model, "a\U0002EBF0\U0010FFFF") == "a\U0002EBF0|\U0010FFFF");
    CHECK(split(*model, "a\xFF\xE6\xBC.b") == "a|\xFF\xE6\xBC.|b");
  }
}

TEST_CASE("GPT-4o's rule cuts by case, and Qwen3.5's keeps marks in their words") {
  const TextModel gpt4o(files_split_by(convert::Splitting::gpt4o));
  CHECK(split(gpt4o, "camelCase HTMLParser I'LL don't's 12345") ==
        "camel|Case| HTMLParser| I'LL| don't|'s| |123|45");
  CHECK(split(gpt4o, "漢AB 漢ABc 漢A漢B a漢B ÉéÉ") == "漢|AB| 漢ABc| 漢A漢|B| a漢|B| Éé|É");
  CHECK(split(gpt4o, "e\u0301x .\u0301A ..\u0301a.\n//\n.") ==
        "e\u0301x| .\u0301|A| ..\u0301|a|.\n//\n|.");
  CHECK(split(gpt4o, "漢AB") == "漢|AB");
  const TextModel qwen3_5(files_split_by(convert::Splitting::qwen3_5));
  CHECK(split(qwen3_5, "x\u0301y ..\u0301 12") == "x\u0301y| ..|\u0301| |1|2");
}

TEST_CASE("merges stay within words") {
  const TextModel digits;
  const TextModel plain(plain_gpt2_files());
  CHECK(digits.show(tokenize(digits, "I'LL 12 the's")) == "I|'|LL| |1|2| the|'s|");
  CHECK(plain.show(tokenize(plain, "I'LL 12 the's")) == "I|'|LL| |12| the|'s|");
}

TEST_CASE("words merge as a naive BPE merges them, also past the window") {
  std::mt19937 random(7);
  for (int table = 0; table < 6; ++table) {
    TextFiles files;
    nlohmann::json& vocab = files.tokenizer["model"]["vocab"];
    std::vector<std::string> pieces = {"x", "y", "z"};
    Merges merges;
    while (merges.size() < 30) {
      const auto pick = [&] { return pieces[random() % (1 + random() % pieces.size())]; };
      const Merges::value_type merge{pick(), pick()};
      if (std::ranges::count(merges, merge) != 0) continue;
      merges.push_back(merge);
      if (vocab.emplace(merge.first + merge.second, vocab.size()).second) {
        pieces.push_back(merge.first + merge.second);
      }
    }
    if (table % 2 == 1) std::shuffle(merges.begin(), merges.end(), random);
    nlohmann::json& listed = files.tokenizer["model"]["merges"] = nlohmann::json::array();
    for (const auto& [left, right] : merges) listed.push_back(nlohmann::json::array({left, right}));

    const TextModel model(files);
    for (size_t length = 1; length <= 100; ++length) {
      const size_t bytes = length == 100 ? 1700 : length == 99 ? WordMerger::kWindowBytes : length;
      std::string word;
      while (word.size() < bytes) word += pieces[random() % pieces.size()];
      word.resize(bytes);
      REQUIRE(model.show(tokenize(model, word)) == naive_bpe(merges, word));
    }
  }
}

TEST_CASE("a typed control token stays text") {
  const TextModel model;
  const Tokens tokens = tokenize(model, "a<|im_end|><|endoftext|>");
  CHECK(std::ranges::min(tokens) >= kTinyFirstByteToken);
  CHECK(detokenize(model, tokens) == "a<|im_end|><|endoftext|>");
}

TEST_CASE("added tokens are found first, leftmost and longest") {
  TextFiles files;
  for (const char* content : {"<think>", "<t", "k>x", "<think>!!"}) files.add_token(content, false);
  const TextModel model(files);
  CHECK(model.show(tokenize(model, "a  <think>x<think>!!<th k>x<think>!")) ==
        "a|  |<think>|x|<think>!!|<t|h| |k>x|<think>|!|");
}

TEST_CASE("a token swallows the white space beside it, however reads are cut") {
  TextFiles files;
  for (const auto& [content, side] : {std::pair("<l>", "lstrip"), std::pair("<r>", "rstrip")}) {
    files.add_token(content, false);
    files.tokenizer["added_tokens"].back()[side] = true;
  }
  const TextModel model(files);
  InArena<PromptReader> reader(model.get());
  const std::string wide(2000, ' ');
  std::string ideographic;
  while (ideographic.size() < 240) ideographic += "\u3000";
  const std::string far_apart = wide + "a" + ideographic + "<l><r>" + wide + "b" + wide;
  const std::string close_together = wide + "a<l><r>b" + wide;
  for (const auto& [given, kept] : std::initializer_list<std::pair<std::string, std::string>>{
           {"a \u3000\n<l> b <r>\u00A0\t c ", "a<l> b <r>c "},
           {"\x1C<l><r>\x1C <r> <l> \x85<l>", "\x1C<l><r>\x1C <r><l> \x85<l>"},
           {far_apart, close_together},
           {"a" + wide + "<l>", "a" + wide.substr(kMostStrippedBytes) + "<l>"}}) {
    for (const uint32_t cut : {1, 2, 300, 5000}) {
      Trickle trickle{given, cut};
      reader->start_text({nullptr, 0, Trickle::read, &trickle}, TextPlace::alone);
      CHECK(detokenize(model, read_all(*reader)) == kept);
    }
  }
}

TEST_CASE("a chat's control tokens swallow white space too") {
  TextFiles files;
  files.tokenizer["added_tokens"][kTinyTurnEnd].update({{"lstrip", true}, {"rstrip", true}});
  const TextModel model(files);
  InArena<PromptReader> reader(model.get());
  const thimble_message message = {THIMBLE_ROLE_USER, {"Hi \n", 4}};
  REQUIRE(reader->start_chat({&message, 1}, PromptPlace::after_closed_turn).ok());
  CHECK(detokenize(model, read_all(*reader)) ==
        "<|im_start|>user\nHi<|im_end|><|im_start|>assistant\n");
}

TEST_CASE("a token of marked spaces is found by its marks, and gives spaces") {
  TextFiles files;
  const uint32_t token = files.add_token("  x", false);
  schema::ModelT tables = files.import();
  tables.tokenizer->added_tokens.clear();
  const auto found_in = [&](schema::TokenOption options, std::string_view text) {
    tables.tokenizer->token_options = {TokenOptions{token, options}.pack()};
    return tokenize(TextModel(tables), text) == Tokens{token};
  };
  const schema::TokenOption marks = schema::TokenOption::marks_spaces;
  CHECK(found_in(marks, "▁▁x"));
  for (const char* text : {"  x", "▁ x", " ▁x"}) {
    CHECK(!found_in(marks, text));
    CHECK(found_in(marks | schema::TokenOption::takes_spaces, text));
  }
  CHECK(!found_in(marks, "▁▁"));
}

TEST_CASE("a megabyte with no break is tokenized exactly") {
  const TextModel model;
  const auto check_run = [&](char byte, const std::string& token) {
    Tokens expected(kMiB / token.size(), tokenize(model, token).at(0));
    expected.push_back(kTinyFirstByteToken + static_cast<uint8_t>(byte));
    const bool same = tokenize(model, std::string(kMiB + 1, byte)) == expected;
    CHECK(same);
  };
  check_run('a', "aaaa");
  check_run(' ', "    ");
  check_run('.', "..");
  check_run('\0', "\0"s);
  check_run('\xFF', "\xFF");
}

TEST_CASE("any bytes come back, however reads and runs are cut") {
  TextFiles files;
  SUBCASE("without added tokens") {}
  SUBCASE("with added tokens") {
    files.add_token("<think>", false);
    files.add_token(std::string(kMaxAddedTokenBytes, 'a'), false);
  }
  SUBCASE("with Llama 3's rule") { files = files_split_by(convert::Splitting::llama3); }
  SUBCASE("with GPT-4o's") { files = files_split_by(convert::Splitting::gpt4o); }
  const TextModel model(files);
  const std::vector<std::string> pieces = {
      " ",  "\n",      "the",    "'ll",        "'",   "12",       "é",
      "漢", "<think>", "\u3000", "\U0001F600", "\0"s, "\xF0\x9F", std::string(700, 'a')};
  std::mt19937 random(3);
  std::string text;
  while (text.size() < 30'000) {
    text += random() % 4 == 0 ? std::string(1, static_cast<char>(random()))
                              : pieces[random() % (1 + random() % pieces.size())];
  }
  const Tokens whole = tokenize(model, text);
  CHECK(detokenize(model, whole) == text);

  InArena<PromptReader> reader(model.get());
  for (const uint32_t cut : {1, 2, 7, 130, 5000}) {
    Trickle trickle{std::string_view{text}.substr(cut), cut};
    reader->start_text({text.data(), cut, Trickle::read, &trickle}, TextPlace::alone);
    CHECK(read_all(*reader, cut) == whole);
  }
}

TEST_CASE("text is composed however reads are cut, and other bytes pass") {
  TextFiles files;
  files.tokenizer["normalizer"] = {{"type", "NFC"}};
  const TextModel model(files);
  InArena<PromptReader> reader(model.get());
  std::string endless_marks;
  for (int mark = 0; mark < 999; ++mark) endless_marks += "\u0334";
  for (const auto& [given, composed] : std::initializer_list<std::pair<std::string, std::string>>{
           {"e\u0301", "\u00E9"},
           {"a\u0302\u0323 \u1100\u1161\u11A8 \u212B", "\u1EAD \uAC01 \u00C5"},
           {"\u0958 e\xFF\u0301 \xCC", "\u0915\u093C e\xFF\u0301 \xCC"},
           {"x" + endless_marks, "x" + endless_marks}}) {
    for (const uint32_t cut : {1, 3, 5000}) {
      Trickle trickle{given, cut};
      reader->start_text({nullptr, 0, Trickle::read, &trickle}, TextPlace::alone);
      CHECK(detokenize(model, read_all(*reader)) == composed);
    }
  }
}

TEST_CASE("a prefix space goes before a text that stands alone, and not before more of one") {
  schema::ModelT tables = TextFiles().import();
  tables.tokenizer->prefix_space = schema::PrefixSpace::always;
  const TextModel model(tables);
  InArena<PromptReader> reader(model.get());
  for (const TextPlace place :
       {TextPlace::stream_start, TextPlace::alone, TextPlace::continuation}) {
    reader->start_text({"x", 1}, place);
    CHECK(detokenize(model, read_all(*reader)) == (place == TextPlace::continuation ? "x" : " x"));
  }
}

TEST_CASE("a message is trimmed however reads are cut") {
  schema::ModelT tables = TextFiles().import();
  const TextModel plain(tables);
  tables.chat->user->trims_start = tables.chat->user->trims_end = true;
  const TextModel trimming(tables);
  const auto chat = [](const TextModel& model, std::string_view text, uint32_t cut) {
    InArena<PromptReader> reader(model.get());
    Trickle trickle{text, cut};
    const thimble_message message = {THIMBLE_ROLE_USER, {nullptr, 0, Trickle::read, &trickle}};
    REQUIRE(reader->start_chat({&message, 1}, PromptPlace::stream_start).ok());
    return read_all(*reader);
  };
  const std::string wide(2000, ' ');
  const std::string spread = "a" + wide + "b";
  for (const auto& [given, kept] : std::initializer_list<std::pair<std::string, std::string>>{
           {" \u3000\n", ""},
           {"\u2003\x1C a \u00A0b\n\u0085 ", "a \u00A0b"},
           {"a \xE2\x80", "a \xE2\x80"},
           {wide + spread + " \n", spread},
           {"a" + wide, "a" + wide.substr(Trimmer::kMostHeldBytes)}}) {
    for (const uint32_t cut : {1, 2, 300, 5000})
      CHECK(chat(trimming, given, cut) == chat(plain, kept, 5000));
  }
}

TEST_CASE("bytes without a token are dropped, at a bounded cost for each read") {
  TextFiles files;
  files.tokenizer["model"]["vocab"].erase("#");
  const TextModel model(files);
  CHECK(model.show(tokenize(model, "a#a .#.")) == "a|a| |..|");

  const std::string text = "a" + std::string(kMiB, '#');
  Trickle trickle{text, 4096};
  InArena<PromptReader> reader(model.get());
  reader->start_text({nullptr, 0, Trickle::read, &trickle}, TextPlace::alone);
  Tokens run(8);
  while (!reader->done()) {
    const size_t before = trickle.rest.size();
    // The only token is the last, so it must come with the end of the prompt.
    const uint32_t count = reader->read(run);
    CHECK(count == (reader->done() ? 1 : 0));
    CHECK(before - trickle.rest.size() < 2 * PromptReader::kBytesPerRead);
  }
}

}  // namespace
}  // namespace thimble::testing
