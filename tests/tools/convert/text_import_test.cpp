#include <doctest/doctest.h>

#include "tests/support/temporary_folder.h"
#include "tests/support/text_model.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/text/pieces.h"

namespace thimble::testing {
namespace {

using nlohmann::json;

template <class Action>
void check_failure(const Action& action, const std::string& cause) {
  std::string message;
  try {
    action();
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  INFO(cause, " in: ", message);
  CHECK(message.find(cause) != std::string::npos);
  CHECK(message.find('\n') == std::string::npos);
}

void check_refusal(const TextFiles& files, const std::string& cause) {
  check_failure([&] { files.import(); }, cause);
}

TEST_CASE("merges as strings and as pairs give the same tables") {
  TextFiles files;
  const schema::ModelT from_strings = files.import();
  for (json& merge : files.tokenizer["model"]["merges"]) {
    const std::string text = merge;
    merge = json::array({text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)});
  }
  const schema::ModelT from_pairs = files.import();
  CHECK(from_pairs.tokenizer->merges.size() == files.tokenizer["model"]["merges"].size());
  CHECK(from_pairs.tokenizer->merges == from_strings.tokenizer->merges);
  CHECK(from_pairs.tokenizer->merge_starts == from_strings.tokenizer->merge_starts);
}

TEST_CASE("what the runtime would not reproduce is refused by name") {
  struct Case {
    const char* where;
    const char* value;
    const char* cause;
  };
  const TextFiles sound;
  for (const Case& change : std::initializer_list<Case>{
           {"/model/merges", "[]", "no merges"},
           {"/model/merges", "null", "no merges"},
           {"/model/merges/0", R"("ab")", "invalid merge"},
           {"/model/merges/0", R"("q q")", "outside its vocabulary"},
           {"/model/merges/0", "[1, 2]", "invalid merge"},
           {"/model", "3", "invalid model"},
           {"/model/type", R"("Unigram")", "Unigram"},
           {"/pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁", "split": false})",
            "byte_fallback"},
           {"/pre_tokenizer/pretokenizers/0", R"({"type": "Split", "pattern": {"Regex": "ab+"}})",
            "ab+"},
           {"/model/dropout", "0.1", "dropout"},
           {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
           {"/model/vocab", "[]", "invalid vocabulary"},
           {"/model/vocab/a", "-1", "invalid token"},
           {"/model/vocab/a", "5", "is taken"},
           {"/model/vocab/a", "4294967396", "only 400 tokens"},
           {"/normalizer", R"({"type": "NFKC"})", "NFKC"},
           {"/pre_tokenizer", R"({"type": "Metaspace"})", "Metaspace"},
           {"/pre_tokenizer", "null", "splitting rule"},
           {"/pre_tokenizer/pretokenizers/0/individual_digits", "false", "splitting rule"},
           {"/pre_tokenizer/pretokenizers/1/add_prefix_space", "true", "splitting rule"},
           {"/pre_tokenizer/pretokenizers/1/use_regex", "false", "splitting rule"},
           {"/post_processor", R"({"type": "BertProcessing"})", "BertProcessing"},
           {"/added_tokens/1/id", "400", "<|im_start|>\", to which"},
           {"/added_tokens/1/id", "399", "is taken"},
           {"/added_tokens/1/content", R"("")", "invalid token"},
           {"/added_tokens/1", "7", "invalid added token"}}) {
    TextFiles files = sound;
    files.tokenizer[json::json_pointer(change.where)] = json::parse(change.value);
    check_refusal(files, change.cause);
  }
}

TEST_CASE("a padding token that is odd, or that the model has no row for, does no harm") {
  TextFiles files;
  files.tokenizer["added_tokens"][0]["lstrip"] = true;
  files.tokenizer["added_tokens"].push_back({{"id", kTextVocabulary}, {"content", "<pad>"}});
  CHECK(files.import().tokenizer->added_tokens.empty());
}

TEST_CASE("options are kept only if a token that can occur has one") {
  TextFiles files;
  files.tokenizer["added_tokens"][kTinyEndOfText]["lstrip"] = true;
  CHECK(files.import().tokenizer->token_options.empty());
  files.tokenizer["added_tokens"][kTinyTurnEnd]["rstrip"] = true;
  CHECK(files.import().tokenizer->token_options == Tokens{0x001, 0x202});
}

TEST_CASE("a marker that the model has no row for is named, unless no chat is wanted") {
  TextFiles files;
  files.config["chat_template"] =
      "{% for m in messages %}{{ m.content }}{{ '<e' ~ 'nd>' }}{% endfor %}";
  files.tokenizer["added_tokens"].push_back({{"id", kTextVocabulary}, {"content", "<end>"}});
  check_refusal(files, "the id 400, but the embedding has only 400 rows");
  files.chat_format = "none";
  CHECK_NOTHROW(files.import());
}

TEST_CASE("an unknown token matters only when a byte has none") {
  TextFiles files;
  files.tokenizer["model"]["unk_token"] = "<|endoftext|>";
  CHECK_NOTHROW(files.import());
  files.tokenizer["model"]["vocab"].erase("#");
  check_refusal(files, "unk_token");
}

TEST_CASE("added tokens that the runtime cannot match are refused") {
  TextFiles files;
  files.add_token("<a>", false);
  SUBCASE("too long") {
    files.add_token(std::string(kMaxAddedTokenBytes + 1, 'b'), false);
    check_refusal(files, "an added token of a length");
  }
  SUBCASE("in two passes") {
    files.add_token("<b>", false);
    files.tokenizer["added_tokens"].back()["normalized"] = true;
    CHECK_NOTHROW(files.import());
    files.add_token("a<b>c", false);  // It starts first, so it wins in one pass too.
    CHECK_NOTHROW(files.import());
    files.add_token("b>c", false);
    check_refusal(files, "b>c");
  }
}

TEST_CASE("a small vocabulary cannot ask for gigabytes") {
  std::vector<convert::Piece> runs(kMaxTokenBytes);
  for (size_t id = 0; id < runs.size(); ++id) runs[id].spelling.assign(id + 1, 'a');
  check_failure([&] { convert::sentencepiece_tokenizer(runs, true, "tokenizer.model"); },
                "tokenizer.model has pieces that imply more merges");

  TextFiles files;
  files.config["bos_token"] = std::string(kMaxTokenBytes + 1, 'a');
  check_refusal(files, "bos_token");
}

TEST_CASE("a reply stops on the ids of every config file, and at the end of a turn") {
  TextFiles files;
  files.config["eos_token"] = {{"content", "<|endoftext|>"}};
  files.others["config.json"] = R"({"eos_token_id": 17})";
  files.others["generation_config.json"] = R"({"eos_token_id": [9, 17, 400, -1]})";
  CHECK(files.import().stop_tokens == Tokens{kTinyEndOfText, kTinyTurnEnd, 9, 17});
  files.others["config.json"] = R"({"eos_token_id": "two"})";
  check_refusal(files, "config.json has an eos_token_id");
}

TEST_CASE("a file that is not whole JSON gets one line that says why") {
  TextFiles files;
  const auto check_file = [&](const std::string& text, const char* cause) {
    files.others["tokenizer.json"] = text;
    check_refusal(files, cause);
  };
  const std::string whole = files.tokenizer.dump();
  check_file("", "tokenizer.json is cut off");
  check_file(whole.substr(0, whole.size() - 9), "cut off");
  check_file("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer");
  check_file("<html>\n</html>", "not valid JSON");
  check_file("[1]", "JSON object");
  check_file(R"({"a": 1e999})", "too large");
  check_file(std::string(100'000, '['), "64 levels of nesting");

  files.config["brackets in a string"] = '"' + std::string(100, '[');
  files.others["tokenizer.json"] = "\xEF\xBB\xBF" + whole;
  CHECK_NOTHROW(files.import());

  const TemporaryFolder folder;
  check_failure([&] { convert::read_json(folder.path() / "absent.json"); },
                "absent.json is missing");
  check_failure([&] { convert::read_json(folder.path()); }, "cannot be read");
}

}  // namespace
}  // namespace thimble::testing
