// The tokenizer, and the schema compiler with its automaton.
#include <nlohmann/json.hpp>

#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"
#include "tests/runtime/sampling/json_schema/compiled.h"
#include "tests/support/text_model.h"
#include "thimble/thimble.hpp"
#include "tools/convert/text/unicode_tables.h"

namespace thimble::testing {
namespace {

// ---- The tokenizer ----

constexpr uint32_t kRules = static_cast<uint32_t>(schema::SplitRule::MAX) + 1;

// One for each splitting rule, and then each again with all that changes a text on its way.
const std::vector<TextModel>& tokenizers() {
  static const std::vector<TextModel> models = [] {
    TextFiles files;
    for (const char* added : {"<t>", "<t>\n", "é!", "    "}) files.add_token(added, false);
    std::vector<TextModel> made;
    for (uint32_t index = 0; index < 2 * kRules; ++index) {
      schema::ModelT model = files.import();
      model.tokenizer->split_rule = static_cast<schema::SplitRule>(index % kRules);
      if (index >= kRules) {
        model.tokenizer->composition = convert::make_composition();
        model.tokenizer->prefix_space = static_cast<schema::PrefixSpace>(index % 4);
        model.chat->user->trims_start = model.chat->user->trims_end = true;
      }
      made.emplace_back(model);
    }
    return made;
  }();
  return models;
}

struct Trickle {
  std::string_view rest;
  size_t piece_bytes;

  size_t read(std::span<char> out) {
    const size_t bytes = rest.copy(out.data(), std::min(out.size(), piece_bytes));
    rest.remove_prefix(bytes);
    return bytes;
  }
};

void tokenize_text(Input input) {
  Choices choices(input);
  const uint32_t index = choices.below(tokenizers().size());
  const TextModel& model = tokenizers()[index];
  const uint32_t piece_bytes = 1 + choices.below(200);
  const std::string_view text = as_text(choices.rest());

  const Tokens tokens = tokenize(model, text);
  std::string decoded;
  for (const uint32_t token : tokens) {
    expect(!is_control(*model.get().tokenizer(), token), "text never gives a control token");
    decoded += token_text(*model.get().tokenizer(), token);
  }
  expect(index >= kRules || decoded == text, "the tokens decode to the text");

  const auto as_message = [&](const thimble_text& content, uint32_t tokens_per_read) {
    InArena<PromptReader> reader(model.get());
    const thimble_message message = {THIMBLE_ROLE_USER, content};
    expect(reader->start_chat({&message, 1}, prompt::PromptPlace::after_closed_turn).ok(),
           "any text is a message");
    return read_all(*reader, tokens_per_read);
  };
  Trickle trickle{text, piece_bytes};
  expect(as_message(api::streamed_text(trickle), piece_bytes) == as_message(api::text(text), 64),
         "the tokens do not depend on how the text is cut");
}

Seeds make_texts() {
  Seeds seeds;
  for (size_t index = 0; index < tokenizers().size(); ++index) {
    seeds.push_back(choosing(index,
                             "\2 I'LL pay 1234567\r\n\n  ok<t>\n<|im_end|> e\u0301\u0323! "
                             "\u1100\u1161\u11A8 \U0001F600\xFF\xE2\x82"));
    seeds.push_back(choosing(
        index, "\77" + repeated("a", 1100) + repeated("\u0301\u0323", 40) + repeated(" ", 600)));
  }
  return seeds;
}

// ---- Schemas ----

bool is_json(const std::string& text) {
  try {
    return !nlohmann::json::parse(text).is_discarded();
  } catch (const nlohmann::json::out_of_range&) {
    return true;  // A schema may ask for a constant that no double holds.
  } catch (const nlohmann::json::parse_error&) {
    return false;
  }
}

// Takes any byte that the grammar allows, and so finds a reply that cannot be finished.
void walk(const json_schema::Grammar& grammar, Choices& choices) {
  json_schema::Paths paths;
  json_schema::Paths next;
  paths.restart();
  for (std::string reply; reply.size() < 60;) {
    if (paths.is_whole(grammar)) {
      expect(is_json(reply), "a whole reply is JSON");
      if (choices.one_in(2)) return;
    }
    uint32_t byte = choices.one_in(2)
                        ? choices.among<uint8_t>({'"', ',', ']', '}', '\\', '.', '-', 'e'})
                        : choices.below(256);
    uint32_t tried = 0;
    for (; tried < 256 && !next.follow(grammar, paths, static_cast<uint8_t>(byte)); ++tried) ++byte;
    if (tried == 256) return expect(paths.is_whole(grammar), "a reply can always go on, or end");
    paths.assign(next);
    reply += static_cast<char>(byte);
  }
}

void check_schema(std::string_view text, uint32_t mode) {
  Choices replies(1 + mode);
  const json_schema::Options options{.lenient = mode % 2 == 1, .any_order = mode % 4 >= 2};
  const Compiled schema(text, 1 << 16, options);
  if (!schema.status().ok())
    return expect(schema.status().reason[0] != '\0', "a refusal has a reason");
  const Compiled exact(text, round_up(schema.needed_bytes(), 8U), options);
  expect(exact.status().ok(), "the bytes that it reports are enough");
  for (int reply = 0; reply < 3; ++reply) walk(exact.grammar(), replies);
}

void compile_schema(Input input) {
  Choices choices(input);
  const uint32_t mode = choices.below(256);
  check_schema(as_text(choices.rest()), mode);
}

// The input is the expression itself, so that few changes to it are lost on the JSON around it.
void compile_pattern(Input input) {
  Choices choices(input);
  const uint32_t mode = choices.below(256);
  const nlohmann::json pattern = {{"pattern", as_text(choices.rest())}};
  const nlohmann::json strings = {
      {"type", "string"},
      {"minLength", mode / 4 % 4},
      {"maxLength", 3 + mode / 32},
      {mode % 8 < 4 ? "allOf" : "not", mode % 8 < 4 ? nlohmann::json::array({pattern}) : pattern}};
  const nlohmann::json schema = {{"items", strings}, {"uniqueItems", true}, {"minItems", 1}};
  check_schema(schema.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), mode & ~1U);
}

Seeds make_patterns() {
  Seeds seeds;
  for (const char* pattern : {R"(^(?=.*\d)(?!a$)(?:[a-z.]|\d){2,}?$)",
                              R"((?<n>é|[^\W_-]+)\x41?\u00e9*|\p{L}{1,3}\z)", "^[ab]{2,5}$"})
    seeds.push_back(choosing(0, pattern));
  return seeds;
}

Seeds make_schemas() {
  Seeds seeds = {
      choosing(0, R"({"$defs":{"a/b":{"type":["array","null"],"items":{"$ref":"#/$defs/a~1b"}}},
      "title":"\ud83d\ude00","oneOf":[{"allOf":[{"$ref":"#/$defs/a~1b"}]},{"maximum":-1.5e3}]})")};
  for (const std::string& schema : kVariedSchemas) seeds.push_back(choosing(0, schema));
  return seeds;
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"tokenizer", tokenize_text, make_texts},
          {"schema", compile_schema, make_schemas, Form::json},
          {"pattern", compile_pattern, make_patterns}};
}

}  // namespace thimble::testing
