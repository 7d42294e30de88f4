// The templates, special tokens and sampling that a model is stored with.
#include <doctest/doctest.h>

#include <fmt/core.h>

#include "tests/support/text_model.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/text/gguf_text.h"

namespace thimble::testing {
namespace {

std::string listed(const std::vector<std::unique_ptr<schema::NamedTextT>>& texts) {
  std::string shown;
  for (const auto& named : texts) shown += named->name + "=" + named->text + ";";
  return shown;
}

// Temperature, top-k, top-p, min-p and the penalty, each as a dash if it is absent.
std::string sampling_of(const char* generation_config) {
  TextFiles files;
  files.others["generation_config.json"] = generation_config;
  const schema::ModelT model = files.import();
  const schema::SamplingT* own = model.generation->sampling.get();
  if (own == nullptr) return "none";
  const auto show = [](auto value) { return value ? fmt::format("{}", *value) : "-"; };
  return fmt::format("{} {} {} {} {}", show(own->temperature), show(own->top_k), show(own->top_p),
                     show(own->min_p), show(own->repetition_penalty));
}

TEST_CASE("a model that samples gets transformers' values for what it leaves out") {
  CHECK(sampling_of(R"({"do_sample": true})") == "1 50 1 0 1");
  CHECK(sampling_of(R"({"do_sample": true, "top_k": 64, "top_p": 0.95})") == "1 64 0.95 0 1");
  CHECK(sampling_of(R"({"temperature": 0.3, "top_k": -1, "min_p": 0.15})") == "0.3 0 1 0.15 1");
}

TEST_CASE("a model that does not sample is greedy only if it says so") {
  CHECK(sampling_of(R"({"eos_token_id": 2, "top_k": null})") == "none");
  CHECK(sampling_of(R"({"do_sample": false, "temperature": 0.6, "top_k": 5})") == "0 5 - - -");
  CHECK(sampling_of(R"({"repetition_penalty": 1.05})") == "- - - - 1.05");
  CHECK(sampling_of(R"({"temperature": "hot", "top_p": 7, "num_beams": 4})") == "none");
}

TEST_CASE("every template is stored, the default first") {
  TextFiles files;
  SUBCASE("from a list") {
    files.config["chat_template"] = {{{"name", "a"}, {"template", "A"}},
                                     {{"name", "default"}, {"template", "D"}}};
  }
  SUBCASE("from an object") { files.config["chat_template"] = {{"a", "A"}, {"default", "D"}}; }
  CHECK(listed(files.import().generation->templates) == "default=D;a=A;");
}

TEST_CASE("a named chat format leaves the template out, even one of that format") {
  TextFiles files;
  for (const char* name : {"zephyr", "chatml"}) {
    files.chat_format = name;
    CHECK(!files.import().generation);
  }
}

TEST_CASE("a huge template is left out") {
  TextFiles files;
  files.config["chat_template"] = std::string(kMiB, 'a');
  CHECK(!files.import().generation);
}

TEST_CASE("a template that is no text is refused") {
  TextFiles files;
  SUBCASE("a number") { files.config["chat_template"] = 7; }
  SUBCASE("a list of texts") { files.config["chat_template"] = {"a", "b", "c"}; }
  CHECK_THROWS_AS(files.import(), std::runtime_error);
}

TEST_CASE("special tokens are gathered as transformers gathers them") {
  TextFiles files;
  files.config.update({{"bos_token", nullptr},
                       {"add_bos_token", true},
                       {"boi_token", {{"content", "<boi>"}}},
                       {"extra_special_tokens", {{"image_token", "<image>"}}}});
  files.others["special_tokens_map.json"] = R"({"bos_token": "<s>", "pad_token": "<pad>"})";
  CHECK(listed(files.import().generation->special_tokens) ==
        "boi_token=<boi>;eos_token=<|im_end|>;image_token=<image>;pad_token=<pad>;");
}

TEST_CASE("a marker of turns becomes a control token, so that a user cannot type it") {
  TextFiles files;
  const uint32_t marker = files.add_token("<｜User｜>", false);
  const uint32_t think = files.add_token("<think>", false);
  const uint32_t other = files.add_token("<|gap|>", false);
  files.config["chat_template"] =
      "{% for m in messages %}<｜User｜>{{ m.content }}{% endfor %}<think>";
  const schema::ModelT model = files.import();
  CHECK(model.tokenizer->added_tokens == Tokens{think, other});
  CHECK(model.tokenizer->control_tokens.back() == marker);
}

TEST_CASE("so does a marker that only a system's turn has") {
  TextFiles files;
  const uint32_t marker = files.add_token("<|system|>", false);
  files.config["chat_template"] =
      "{% for m in messages %}{{ '<|system|>' if m.role == 'system' }}{{ m.content }}{% endfor %}";
  const schema::ModelT model = files.import();
  CHECK(model.tokenizer->added_tokens.empty());
  CHECK(model.tokenizer->control_tokens.back() == marker);
}

TEST_CASE("Gemma 4's tags are control tokens, though its GGUF file says otherwise") {
  const auto metadata = nlohmann::json::parse(R"({
      "tokenizer.ggml.model": "gemma4", "tokenizer.ggml.merges": [],
      "tokenizer.ggml.tokens": ["<|channel>", "<b>"], "tokenizer.ggml.token_type": [4, 4]})");
  const convert::TextSource source = convert::gguf_text(convert::JsonConfig(metadata, "m.gguf"));
  const nlohmann::json& added = source.tokenizer.at("added_tokens");
  CHECK(added.at(0).at("special").get<bool>());
  CHECK(!added.at(1).at("special").get<bool>());
}

TEST_CASE("what ends a reply under a template of no known format is a stop token") {
  TextFiles files;
  const uint32_t end = files.add_token("<end>", true);
  files.config["chat_template"] =
      "{% for m in messages %}{{ m.role }}: {{ m.content }} <end>{% endfor %}";
  const schema::ModelT model = files.import();
  CHECK(!model.chat);
  CHECK(model.stop_tokens == Tokens{kTinyTurnEnd, end});
}

}  // namespace
}  // namespace thimble::testing
