// What a model's file says about prompting and sampling it.
#include <doctest/doctest.h>

#include <cstring>
#include <map>
#include <string>

#include "format/header.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

using TextsByName = std::map<std::string, std::string>;

void add_named_text(void* texts, const thimble_named_text* named) {
  static_cast<TextsByName*>(texts)->emplace(named->name, std::string(named->text, named->bytes));
}

TEST_CASE("a model gives its template, and the tokens that go with it") {
  const thimble_file file = usual_model().file();
  TextsByName templates;
  must(thimble_list_chat_templates(&file, add_named_text, &templates));
  CHECK(templates.at("default").starts_with("{% for message in messages %}"));
  TextsByName special;
  must(thimble_list_special_tokens(&file, add_named_text, &special));
  CHECK(special == TextsByName{{"bos_token", "<|im_start|>"}, {"eos_token", "<|im_end|>"}});

  std::string control;
  const auto add = [](void* shown, uint32_t token, const char* text, size_t bytes) {
    *static_cast<std::string*>(shown) += std::to_string(token) + std::string(text, bytes);
  };
  must(thimble_list_control_tokens(&file, add, &control));
  CHECK(control == "0<|endoftext|>1<|im_start|>2<|im_end|>");
  CHECK(thimble_list_control_tokens(&file, nullptr, nullptr).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(thimble_list_chat_templates(&file, nullptr, nullptr).code ==
        THIMBLE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("a file from before templates were stored has none") {
  const TinyModel old =
      edited(usual_model(), [](schema::ModelT& model) { model.generation.reset(); });
  const thimble_file file = old.file();
  TextsByName texts;
  must(thimble_list_chat_templates(&file, add_named_text, &texts));
  must(thimble_list_special_tokens(&file, add_named_text, &texts));
  CHECK(texts.empty());
  thimble_sampling sampling = sized_sampling({.top_k = 7});
  must(thimble_model_sampling(&file, &sampling));
  CHECK(sampling.top_k == 7);
}

TEST_CASE("a model's sampling replaces only what it states") {
  const TinyModel model = edited(usual_model(), [](schema::ModelT& tables) {
    tables.generation->sampling = std::make_unique<schema::SamplingT>();
    tables.generation->sampling->temperature = 0.0F;
    tables.generation->sampling->top_p = 0.5F;
  });
  const thimble_file file = model.file();
  thimble_sampling sampling = sized_sampling({.max_tokens = 9, .temperature = 1, .top_k = 7});
  must(thimble_model_sampling(&file, &sampling));
  CHECK((sampling.max_tokens == 9 && sampling.temperature == 0 && sampling.top_k == 7 &&
         sampling.top_p == 0.5F));
  CHECK(thimble_model_sampling(&file, nullptr).code == THIMBLE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("a template that claims to run past the metadata is refused") {
  TinyModel model = usual_model();
  uint8_t* metadata = model.bytes.data() + sizeof(ModelHeader);
  const auto* text = schema::GetModel(metadata)->generation()->templates()->Get(0)->text();
  std::memset(metadata + (reinterpret_cast<const uint8_t*>(text) - metadata), 0x7F,
              sizeof(uint32_t));
  ModelHeader header;
  std::memcpy(&header, model.bytes.data(), sizeof header);
  header.metadata_checksum = checksum(metadata, header.metadata_bytes);
  header.header_checksum = header.expected_checksum();
  std::memcpy(model.bytes.data(), &header, sizeof header);

  const thimble_file file = model.file();
  TextsByName texts;
  CHECK(thimble_list_chat_templates(&file, add_named_text, &texts).code == THIMBLE_ERROR_CORRUPT);
}

}  // namespace
}  // namespace thimble::testing
